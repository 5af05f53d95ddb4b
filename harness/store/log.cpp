#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/text.h"
#include "harness/store/import.h"

namespace quantgate {
namespace {

constexpr auto kAbsent = std::string_view::npos;

/// The rest of the line after the first `label`; empty if there is none.
std::string_view after(std::string_view text, std::string_view label) {
    const size_t at = text.find(label);
    const std::string_view rest = at == kAbsent ? "" : text.substr(at + label.size());
    return rest.substr(0, rest.find('\n'));
}

/// The numbers that the text starts with, between spaces, "±", "+/-" and "%". NaN is a number.
std::vector<double> numbers_in(std::string_view text) {
    std::string plain(text.substr(0, 400));
    for (const char* sign : {"±", "+/-", "%", ",", "(ind)"}) {
        plain = replace_all(plain, sign, " ");
    }
    std::vector<double> numbers;
    for (const std::string& word : split(plain, ' ')) {
        char* end = nullptr;
        const double value = std::strtod(word.c_str(), &end);
        if (*end != 0) {
            break;
        }
        numbers.push_back(value);
    }
    return numbers;
}

/// The value of a "label   = value" line.
std::string setting(std::string_view text, std::initializer_list<std::string_view> labels) {
    for (const std::string_view label : labels) {
        if (const std::string_view rest = trim(after(text, label)); rest.starts_with('=')) {
            return std::string(trim(rest.substr(1)));
        }
    }
    return "";
}

/// The metric behind a line of the closing statistics, and the factor from its unit to ours.
std::pair<std::string, double> metric_of(const std::string& label) {
    static const Fields whole = {{"Mean PPL(Q)", "ppl"},
                                 {"Mean PPL(base)", "ppl_base"},
                                 {"Mean ln(PPL(Q)/PPL(base))", "ln_ppl_ratio"},
                                 {"Mean PPL(Q)/PPL(base)", "ppl_ratio"},
                                 {"Mean PPL(Q)-PPL(base)", "ppl_diff"},
                                 {"Cor(ln(PPL(Q)), ln(PPL(base)))", "ln_ppl_correlation"},
                                 {"Same top p", "same_top"}};
    static const Fields ranks = {{"Mean", "mean"},   {"RMS", "rms"},    {"Maximum", "max"},
                                 {"99.9%", "p99_9"}, {"99.0%", "p99"},  {"95.0%", "p95"},
                                 {"90.0%", "p90"},   {"75.0%", "p75"},  {"Median", "median"},
                                 {"25.0%", "p25"},   {"10.0%", "p10"},  {"5.0%", "p05"},
                                 {"1.0%", "p01"},    {"0.1%", "p00_1"}, {"Minimum", "min"}};
    if (whole.contains(label)) {
        return {whole.at(label), label.starts_with("Mean") ? 1 : 0.01};
    }
    const std::vector<std::string> words = split(label, ' ');
    if (words.size() == 2 && ranks.contains(words[0]) && (words[1] == "KLD" || words[1] == "Δp")) {
        return {(words[1] == "KLD" ? "kld_" : "delta_p_") + ranks.at(words[0]),
                words[1] == "KLD" ? 1 : 0.01};
    }
    return {"", 0};
}

class LogReader {
  public:
    LogReader(const std::string& text, std::string file) : text_(text), file_(std::move(file)) {}

    Imported read() {
        for (const std::string& line : lines_of(text_)) {
            read_kld_row(line);
            read_estimates(line);
            read_statistic(line);
        }
        if (const std::string_view last = after(text_, "Final estimate: PPL");
            last.find("= ") != kAbsent) {
            put("ppl", numbers_in(last.substr(last.rfind("= ") + 2)), 1);
        }
        Imported imported{.protocol = protocol()};
        const std::string type = setting(text_, {"file type", "model ftype"});
        result_.type = imported.name = preset_name(type);
        if (!finite_) {
            result_.figures.clear();
            result_.fail({"non-finite value", "the log's figures are NaN or infinite"});
        } else {
            check_whole(imported.protocol);
            recover_chunks();
            result_.detail = describe(type);
            add_size();
        }
        imported.result = result_;
        return imported;
    }

  private:
    void add_running(double number, const ChunkRecord& means) {
        finite_ &= std::isfinite(means.nll + means.kld + means.same_top);
        if (number != static_cast<double>(running_.size() + 1) && finite_) {
            throw Error(number == 1 ? fmt::runtime(
                                          "{} holds more than one run; give each a file of its own")
                                    : fmt::runtime("{} lacks the estimate of chunk {}"),
                        file_, running_.size() + 1);
        }
        running_.push_back(means);
    }

    /// The chunk, then PPL, the ln ratio, KLD, the RMS of delta-p and same-top, each with its
    /// error.
    void read_kld_row(const std::string& line) {
        if (const std::vector<double> row = numbers_in(line);
            row.size() == 11 && line.find("±") != kAbsent) {
            add_running(row[0], {std::log(row[1]), row[5], row[9] / 100});
        }
    }

    /// "[1]4.2085,[2]6.0098,"
    void read_estimates(std::string_view line) {
        for (size_t open = 0; (open = line.find('[')) != kAbsent;) {
            line.remove_prefix(open + 1);
            const std::string_view item = line.substr(0, line.substr(0, 64).find(',') + 1);
            const size_t close = item.find(']');
            if (close == kAbsent || close == 0 || item.find_first_not_of("0123456789") != close ||
                item[close + 1] == ' ') {
                continue;
            }
            if (const auto value = numbers_in(item.substr(close + 1)); value.size() == 1) {
                add_running(numbers_in(item.substr(0, close)).at(0), {std::log(value[0])});
            }
        }
    }

    void read_statistic(std::string_view line) {
        if (const size_t colon = line.find(':'); colon != kAbsent) {
            const auto [name, factor] = metric_of(std::string(trim(line.substr(0, colon))));
            put(name, name.empty() ? std::vector<double>() : numbers_in(line.substr(colon + 1)),
                factor);
        }
    }

    void put(const std::string& name, const std::vector<double>& numbers, double factor) {
        for (size_t i = 0; i < std::min<size_t>(numbers.size(), 2); ++i) {
            if (std::isfinite(numbers[i])) {
                result_.figures[i == 0 ? name : name + "_error"] = factor * numbers[i];
            }
            // A model against itself prints NaN for some errors.
            finite_ &= std::isfinite(numbers[i]) || i > 0 || name == "ln_ppl_correlation";
        }
    }

    [[nodiscard]] Fields protocol() const {
        const auto leading = [](std::string_view text) {
            return std::string(text.substr(0, text.find_first_not_of("0123456789")));
        };
        std::string_view plan = after(text_, "calculating perplexity over ");
        plan = plan.empty() ? after(text_, "computing over ") : plan;
        // Without that line, the context of one sequence is known only if there is one sequence.
        const bool one_sequence =
            leading(setting(text_, {"n_batch "})) == leading(setting(text_, {"n_ctx "}));
        Fields fields{
            {"chunks", plan.empty() && finite_ ? std::to_string(running_.size()) : leading(plan)},
            {"context", !plan.empty()  ? leading(after(plan, "n_ctx="))
                        : one_sequence ? leading(setting(text_, {"n_ctx "}))
                                       : ""},
            {"vocabulary", leading(setting(text_, {"n_vocab "}))},
            {"model_name", setting(text_, {": general.name "})}};
        if (result_.figures.contains("ppl_base")) {
            fields["reference_ppl"] = fmt::format("{:.5g}", result_.figures.at("ppl_base"));
        }
        std::erase_if(
            fields, [](const auto& entry) { return entry.second.empty() || entry.second == "0"; });
        return fields;
    }

    void check_whole(Fields protocol) const {
        if (!result_.figures.contains("ppl") || result_.figures.at("ppl") <= 0 ||
            (!running_.empty() && protocol["chunks"] != std::to_string(running_.size()))) {
            throw Error("{} is not a whole log: it has {} chunks' estimates, and {} final figure",
                        file_, running_.size(), result_.figures.contains("ppl") ? "a" : "no");
        }
    }

    /// A running mean times its count is a sum, and two sums differ by one chunk.
    void recover_chunks() {
        if (!running_.empty() && result_.figures.contains("kld_mean")) {
            running_.back().kld = result_.figures.at("kld_mean");  // it has one more digit
        }
        ChunkRecord last;
        for (double n = 1; const ChunkRecord& means : running_) {
            const auto own = [&](double ChunkRecord::*field) {
                return n * (means.*field) - (n - 1) * (last.*field);
            };
            result_.chunks.push_back(
                {own(&ChunkRecord::nll), own(&ChunkRecord::kld), own(&ChunkRecord::same_top)});
            last = means;
            ++n;
        }
    }

    /// "Q4_K - Medium" is Q4_K_M, and "IQ2_XS - 2.3125 bpw" is IQ2_XS.
    static std::string preset_name(std::string type) {
        for (const auto& [word, letter] : Fields{{" - Small", "_S"},
                                                 {" - Medium", "_M"},
                                                 {" - Large", "_L"},
                                                 {"all ", ""},
                                                 {"IQ3_S mix", "IQ3_M"}}) {
            type = replace_all(type, word, letter);
        }
        type = type == "Q2_K_M" ? "Q2_K" : type.substr(0, type.find(' '));
        return type.empty() ? "unknown" : id_word(type);
    }

    /// What two logs of one model may differ in on purpose.
    [[nodiscard]] std::string describe(const std::string& type) const {
        const auto cache = [&](const char* label) {
            const std::string_view rest = after(text_, label);
            return rest.substr(0, rest.find(')'));
        };
        return (type.empty() ? "" : result_.type) +
               (cache(", K (").empty()
                    ? ""
                    : fmt::format(" with K {} and V {}", cache(", K ("), cache(", V (")));
    }

    void add_size() {
        const std::string size = setting(text_, {"file size", "model size"});
        if (const auto bits = numbers_in(after(size, "("));
            !bits.empty() && std::isfinite(bits[0])) {
            result_.figures["bits_per_weight"] = bits[0];
        }
    }

    const std::string& text_;
    std::string file_;
    Result result_;
    std::vector<ChunkRecord> running_;  ///< Means up to each chunk.
    bool finite_ = true;
};

}  // namespace

bool is_log(std::string_view text) {
    return std::ranges::any_of(std::array{"perplexity: ", "kl_divergence: ", "Final estimate: PPL",
                                          "Mean PPL(Q)  ", "llama_model_loader"},
                               [&](const char* sign) { return text.find(sign) != kAbsent; });
}

Imported read_log(const std::string& text, const std::string& file) {
    return LogReader(text, file).read();
}

}  // namespace quantgate
