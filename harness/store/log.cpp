// One run of llama-perplexity, from its lines.

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "harness/record/flips.h"
#include "harness/store/import.h"
#include "harness/store/log_lines.h"

namespace quantgate {
namespace {

constexpr auto kAbsent = std::string_view::npos;

/// The rest of the line after the first `label`; empty if there is none.
std::string_view after(std::string_view text, std::string_view label) {
    const size_t at = text.find(label);
    const std::string_view rest = at == kAbsent ? "" : text.substr(at + label.size());
    return rest.substr(0, rest.find('\n'));
}

std::string leading(std::string_view text) {
    return std::string(text.substr(0, text.find_first_not_of("0123456789")));
}

/// The value of a "label   = value" line.
std::string setting(std::string_view text, std::initializer_list<std::string_view> labels) {
    for (const std::string_view label : labels) {
        if (const std::string_view rest = trim(after(text, label)); rest.starts_with('=')) {
            return printable(trim(rest.substr(1)));
        }
    }
    return "";
}

class LogReader {
  public:
    LogReader(std::span<const std::string> lines, std::string file)
        : lines_(lines),
          text_(fmt::format("{}\n", fmt::join(lines, "\n"))),
          file_(std::move(file)),
          benchmark_(benchmark_of(text_)) {}

    Imported read() {
        for (const std::string& line : lines_) {
            read_line(line);
        }
        Imported imported{
            .fallback_name = file_named(), .protocol = protocol(), .benchmark = benchmark_};
        const std::string type = setting(text_, {"file type", "model ftype"});
        result_.type = imported.name = preset_name(type);
        if (!finite_) {
            result_.fail({"non-finite value", "the log's figures are NaN or infinite"});
        } else if (!benchmark_.empty()) {
            recover_answers(imported.protocol);
        } else {
            check_whole(imported.protocol);
            recover_chunks();
            result_.detail = describe(type);
            add_size();
            result_.figures = with_columns(Scores(), figures_);
        }
        imported.result = result_;
        return imported;
    }

  private:
    void read_line(const std::string& line) {
        using namespace log_lines;
        if (!benchmark_.empty()) {
            if (const auto row = task_row_in(line);
                row && (row->number == 1 || !running_.empty())) {
                add_running(row->number, {.same_top = row->fraction});
            }
            return;
        }
        if (const auto row = kld_row_in(line)) {
            has_kld_ = true;
            add_running(row->number, {std::log(row->ppl), row->kld, row->fraction});
        }
        for (const Running& estimate : estimates_in(line)) {
            add_running(estimate.number, {std::log(estimate.ppl)});
            last_estimate_ = estimate.ppl;
        }
        if (const auto statistic = statistic_in(line)) {
            has_kld_ |= !contains(line, "Final estimate");
            put(statistic->name, statistic->figure);
        }
    }

    void add_running(double number, const ChunkRecord& means) {
        finite_ &= std::isfinite(means.nll + means.kld + means.same_top);
        if (number != static_cast<double>(running_.size() + 1) && finite_) {
            throw Error("{} lacks the estimate of {} {}", file_,
                        benchmark_.empty() ? "chunk" : "task", running_.size() + 1);
        }
        running_.push_back(means);
    }

    void put(const std::string& name, const log_lines::Figure& figure) {
        if (std::isfinite(figure.value)) {
            figures_[name] = figure.value;
        }
        // A model against itself prints NaN for some errors.
        finite_ &= std::isfinite(figure.value) || name == "ln_ppl_correlation";
        if (figure.error && std::isfinite(*figure.error)) {
            figures_[name + "_error"] = *figure.error;
        } else if (!figure.error && (name == "ppl" || name == "kld_mean") && finite_) {
            throw Error("{} is not a whole log: its {} has lost its error", file_,
                        name == "ppl" ? "PPL" : "mean KLD");
        }
    }

    /// The stem of the first GGUF that it mentions, or else its last Markdown heading, if any.
    [[nodiscard]] std::string file_named() const {
        const auto heading =
            std::find_if(lines_.rbegin(), lines_.rend(), [](const std::string& line) {
                return line.starts_with('#') && line.find(' ') != kAbsent &&
                       line.find(' ') == line.find_first_not_of('#');
            });
        if (heading != lines_.rend() && !contains(text_, ".gguf")) {
            const std::string_view title =
                std::string_view(*heading).substr(heading->find(' '), 200);
            return id_word(trim(title.substr(0, title.find('('))));
        }
        const size_t end = text_.find(".gguf");
        const size_t start = end == kAbsent ? 0 : text_.find_last_of(" \t\n/\\'\"", end) + 1;
        return end == kAbsent
                   ? ""
                   : id_word(printable(text_.substr(start, std::min<size_t>(end - start, 200))));
    }

    /// A running accuracy times its count is the number of right answers.
    void recover_answers(Fields& protocol) {
        double right = 0;
        for (const ChunkRecord& running : running_) {
            const double now =
                std::round(running.same_top * static_cast<double>(result_.answers.size() + 1));
            result_.answers += std::exchange(right, now) < now ? kRight : kWrong;
        }
        const std::string count = std::to_string(running_.size());
        std::string stated;
        for (const char* label :
             {" : loaded ", " : selecting ", "TruthfulQA score over ", "Winogrande score("}) {
            stated = leading(after(text_, label)).empty() ? stated : leading(after(text_, label));
        }
        if (running_.empty() || (!stated.empty() && stated != count)) {
            throw Error("{} is not a whole log: it has the scores of {} tasks{}", file_, count,
                        stated.empty() ? "" : ", and not " + stated);
        }
        result_.figures = scores_of(result_.answers);
        protocol[benchmark_] = count + " tasks";
        protocol.erase("chunks");
        for (const char* label : {" : loaded ", ": there are "}) {
            if (const std::string all = leading(after(text_, label)); !all.empty()) {
                protocol[benchmark_ + "_file"] = "one of " + all + " tasks";
            }
        }
    }

    [[nodiscard]] Fields protocol() const {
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
        if (contains(text_, "perplexity_v2: ")) {
            fields["scoring"] = "with --ppl-stride";
        }
        if (figures_.contains("ppl_base")) {
            fields["reference_ppl"] = fmt::format("{:.5g}", figures_.at("ppl_base"));
        }
        std::erase_if(
            fields, [](const auto& entry) { return entry.second.empty() || entry.second == "0"; });
        return fields;
    }

    void check_whole(Fields protocol) {
        if (protocol.contains("scoring") && !running_.empty()) {
            figures_.emplace("ppl", last_estimate_);  // it prints no summary
        }
        const bool has_summary =
            has_kld_ ? figures_.contains("kld_mean") : figures_.contains("ppl");
        if (!has_summary || (figures_.contains("ppl") && figures_.at("ppl") <= 0) ||
            (!running_.empty() && protocol["chunks"] != std::to_string(running_.size()))) {
            throw Error("{} is not a whole log: it has {} chunks' estimates, and {} final {}",
                        file_, running_.size(), has_summary ? "a" : "no",
                        has_kld_ ? "mean KLD" : "figure");
        }
        if (has_kld_ && !figures_.contains("same_top")) {
            result_.warning = "the log ends before its last figure, 'Same top p'";
        }
    }

    /// A running mean times its count is a sum, and two sums differ by one chunk.
    void recover_chunks() {
        if (!running_.empty() && figures_.contains("kld_mean")) {
            running_.back().kld = figures_.at("kld_mean");  // it has one more digit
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
        if (const auto bits = log_lines::figure_in(after(size, "("));
            bits && std::isfinite(bits->value)) {
            figures_["bits_per_weight"] = bits->value;
        }
    }

    std::span<const std::string> lines_;
    std::string text_;
    std::string file_;
    std::string benchmark_;
    Metrics figures_;  ///< As the log names them.
    bool has_kld_ = false;
    double last_estimate_ = 0;
    Result result_;
    std::vector<ChunkRecord> running_;  ///< Means up to each chunk.
    bool finite_ = true;
};

}  // namespace

Imported read_one_run(std::span<const std::string> lines, const std::string& file) {
    return LogReader(lines, file).read();
}

}  // namespace quantgate
