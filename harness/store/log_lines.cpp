#include "harness/store/log_lines.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <regex>

#include "base/table.h"
#include "base/text.h"

namespace quantgate::log_lines {
namespace {

constexpr auto kNone = std::string_view::npos;

/// No line of figures is longer, but for the estimates.
constexpr size_t kLongest = 400;

std::vector<std::string> words_in(std::string_view text) {
    std::string plain = replace_all(replace_all(text, "+/-", " "), "+-", " ");
    std::ranges::replace_if(
        plain,
        [](unsigned char c) { return c < ' ' || c > '~' || c == '%' || c == '?' || c == '_'; },
        ' ');
    return split(plain, ' ');
}

std::string_view tail_of(std::string_view line) {
    return line.substr(line.size() - std::min(line.size(), kLongest));
}

/// Whatever stands for ± between them is left out.
std::vector<double> last_numbers(std::string_view line, size_t count) {
    std::vector<double> numbers;
    for (const std::string& word : words_in(tail_of(line))) {
        if (const auto number = number_of(word)) {
            numbers.push_back(*number);
        }
    }
    numbers.erase(numbers.begin(),
                  numbers.end() - static_cast<ptrdiff_t>(numbers.size() < count ? 0 : count));
    return numbers;
}

/// The metric behind a label, and the factor from its unit to ours.
std::pair<std::string, double> metric_of(std::string_view label) {
    static const std::map<std::string, std::string> whole = {
        {"Mean PPL(Q)", "ppl"},
        {"Mean PPL(base)", "ppl_base"},
        {"Mean ln(PPL(Q)/PPL(base))", "ln_ppl_ratio"},
        {"Mean PPL(Q)/PPL(base)", "ppl_ratio"},
        {"Mean PPL(Q)-PPL(base)", "ppl_diff"},
        {"Cor(ln(PPL(Q)), ln(PPL(base)))", "ln_ppl_correlation"},
        {"Same top p", "same_top"}};
    static const std::map<std::string, std::string> ranks = {
        {"Mean", "mean"},     {"RMS", "rms"},    {"Maximum", "max"}, {"99.9%", "p99_9"},
        {"99.0%", "p99"},     {"95.0%", "p95"},  {"90.0%", "p90"},   {"75.0%", "p75"},
        {"Median", "median"}, {"25.0%", "p25"},  {"10.0%", "p10"},   {"5.0%", "p05"},
        {"1.0%", "p01"},      {"0.1%", "p00_1"}, {"Minimum", "min"}};
    for (const auto& [ending, name] : whole) {
        if (label.ends_with(ending)) {
            return {name, ending.starts_with("Mean") ? 1 : 0.01};
        }
    }
    const std::vector<std::string> words = split(tail_of(label), ' ');
    if (words.size() < 2 || (words.back() != "KLD" && !words.back().ends_with('p'))) {
        return {};
    }
    const std::string& word = words[words.size() - 2];
    const auto rank = ranks.find(word.substr(word.find_last_of(">|]") + 1));
    const bool kld = words.back() == "KLD";
    return rank == ranks.end()
               ? std::pair<std::string, double>()
               : std::pair{(kld ? "kld_" : "delta_p_") + rank->second, kld ? 1 : 0.01};
}

}  // namespace

std::optional<double> number_of(std::string_view word) {
    const std::string plain = replace_all(lower(word), ",", ".");
    const std::string_view size = std::string_view(plain).substr(plain.starts_with('-') ? 1 : 0);
    return size == "nan" || size == "nan(ind)" ? NAN
           : size == "inf"                     ? INFINITY
                                               : parse_number(plain);
}

std::optional<Figure> figure_in(std::string_view text) {
    const std::vector<std::string> words = words_in(text.substr(0, kLongest));
    const auto value = words.empty() ? std::nullopt : number_of(words[0]);
    if (!value) {
        return std::nullopt;
    }
    Figure figure{*value};
    for (size_t i = 1; i < std::min<size_t>(words.size(), 3) && !figure.error; ++i) {
        figure.error = number_of(words[i]);
    }
    return figure;
}

std::vector<Running> estimates_in(std::string_view line) {
    static const std::regex item(R"(^(\d+)\](\d+[.,]\d+|-?nan(?:\(ind\))?|inf),)");
    std::vector<Running> found;
    for (size_t open = 0; (open = line.find('[')) != kNone;) {
        line.remove_prefix(open + 1);
        const std::string_view start = line.substr(0, 400);
        if (std::match_results<std::string_view::const_iterator> match; std::regex_search(
                start.begin(), start.end(), match, item, std::regex_constants::match_continuous)) {
            found.push_back(
                {number_of(match.str(1)).value_or(0), number_of(match.str(2)).value_or(NAN)});
        }
    }
    return found;
}

/// The chunk, then PPL, the ln ratio, KLD, the RMS of delta-p and same-top, each with its error.
std::optional<Running> kld_row_in(std::string_view line) {
    if (!trim(line).ends_with('%') || std::ranges::count(tail_of(line), '%') < 2) {
        return std::nullopt;
    }
    const std::vector<double> row = last_numbers(line, 11);
    return row.empty() ? std::nullopt
                       : std::optional(Running{row[0], row[1], row[5], row[9] / 100});
}

/// HellaSwag's may end in an interval, and Winogrande's ends in two scores and two choices.
std::optional<Running> task_row_in(std::string_view line) {
    static const std::regex row(
        R"((?:^|[^\d.,])(\d+)\s+(\d+[.,]\d{4,8})%?(?:\s+\[[^\]]*\]|\s+\S+\s+\S+\s+[12]\s+[12])?\s*$)");
    const std::string tail(line.substr(line.size() - std::min<size_t>(line.size(), 100)));
    std::smatch match;
    return std::regex_search(tail, match, row)
               ? std::optional(Running{.number = number_of(match.str(1)).value_or(0),
                                       .fraction = number_of(match.str(2)).value_or(NAN) / 100})
               : std::nullopt;
}

std::optional<Statistic> statistic_in(std::string_view line) {
    const bool final = contains(line, "Final estimate: PPL");
    const size_t end = line.rfind(final ? '=' : ':');
    if (end == kNone) {
        return std::nullopt;
    }
    const auto [name, factor] =
        final ? std::pair<std::string, double>{"ppl", 1} : metric_of(trim(line.substr(0, end)));
    const std::optional<Figure> figure =
        name.empty() ? std::nullopt : figure_in(line.substr(end + 1));
    if (!figure) {
        return std::nullopt;
    }
    return Statistic{name,
                     {factor * figure->value,
                      figure->error ? std::optional(factor * *figure->error) : std::nullopt}};
}

std::vector<std::string> whole_lines(std::string_view bytes) {
    std::string text;
    for (size_t i = 0; i < bytes.size(); ++i) {
        if (bytes.substr(i).starts_with("\033[")) {
            i = std::min(bytes.find_first_not_of("0123456789;", i + 2), bytes.size());
        } else if (!bytes.substr(i).starts_with("\r\n")) {
            text += bytes[i] == '\r' ? '\n' : bytes[i];
        }
    }
    std::vector<std::string> lines = lines_of(text);
    // A number is whole if it has all the digits that llama-perplexity prints.
    static const std::regex whole(
        R"((%|\]|nan|[.,]\d{6}|PPL.*\d +\S+ +\d+[.,]\d{5}| [12] +[12])\s*$)");
    if (!text.ends_with('\n') && !lines.empty() && estimates_in(lines.back()).empty() &&
        !std::regex_search(std::string(tail_of(lines.back())), whole)) {
        lines.pop_back();
    }
    return lines;
}

}  // namespace quantgate::log_lines
