// Finds the runs in a log, of which one paste may hold several.

#include <algorithm>

#include <fmt/format.h>

#include "base/text.h"
#include "harness/store/import.h"
#include "harness/store/log_lines.h"

namespace quantgate {
namespace {

bool has_any(std::string_view text, std::initializer_list<std::string_view> signs) {
    return std::ranges::any_of(
        signs, [&](std::string_view sign) { return text.find(sign) != std::string_view::npos; });
}

bool is_plan(std::string_view line) {
    return has_any(line, {"calculating perplexity over ", ": computing over ", "score over "});
}

/// What has been seen of the run at hand.
struct Seen {
    bool plan = false;
    bool tasks = false;
    bool rows = false;
    std::set<std::string> statistics;
    size_t end = 0;  ///< Of its last line with any of those.

    /// False if the line belongs to another run.
    bool take(const std::string& line, size_t number) {
        using namespace log_lines;
        const std::vector<Running> estimates = estimates_in(line);
        const std::optional<Running> row = !estimates.empty() ? estimates.front()
                                           : tasks            ? task_row_in(line)
                                                              : kld_row_in(line);
        const std::optional<Statistic> statistic = statistic_in(line);
        const bool begun = rows || !statistics.empty();
        if ((is_plan(line) && (plan || begun)) || (row && row->number == 1 && begun) ||
            (statistic && !statistics.insert(statistic->name).second)) {
            return false;
        }
        plan |= is_plan(line);
        tasks |= !benchmark_of(line).empty();
        rows |= row.has_value();
        end = is_plan(line) || row || statistic || contains(line, "Final Winogrande") ? number + 1
                                                                                      : end;
        return true;
    }
};

}  // namespace

std::string benchmark_of(std::string_view text) {
    return has_any(text, {"calculating hellaswag score", "95% confidence interval"}) ? "hellaswag"
           : has_any(text, {"winogrande score over", "Final Winogrande score"})      ? "winogrande"
           : has_any(text, {"TruthfulQA score over"}) ? "multiple-choice"
           : has_any(text, {"acc_norm"})              ? "hellaswag"
                                                      : "";
}

bool is_log(std::string_view text) {
    return !benchmark_of(text).empty() ||
           has_any(text,
                   {"perplexity: ", "perplexity_v2: ", "kl_divergence: ", "Final estimate: PPL",
                    "Mean PPL(Q)                   :", "Mean    KLD:", "llama_model_loader"});
}

std::vector<Imported> read_log(std::string_view bytes, const std::string& file) {
    const std::vector<std::string> lines = log_lines::whole_lines(bytes);
    std::vector<Imported> runs;
    for (size_t start = 0; start < lines.size() || runs.empty();) {
        Seen seen;
        size_t next = start;
        while (next < lines.size() && seen.take(lines[next], next)) {
            ++next;
        }
        const auto begins_a_run = [](const std::string& line) {
            return has_any(line,
                           {"llama_model_loader", "tokenizing the input", "tasks from prompt"});
        };
        const auto rest = std::span(lines).subspan(std::max(start, seen.end));
        const bool last =
            seen.end == 0 || (next == lines.size() && std::ranges::none_of(rest, begins_a_run));
        const size_t end = last ? lines.size() : seen.end;
        runs.push_back(read_one_run(
            std::span(lines).subspan(start, end - start),
            start == 0 && last ? file
                               : fmt::format("the run from line {} of {}", start + 1, file)));
        start = end;
    }
    return runs;
}

}  // namespace quantgate
