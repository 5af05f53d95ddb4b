#include <algorithm>

#include <fmt/format.h>

#include "base/text.h"
#include "harness/report/digest.h"
#include "harness/report/report.h"

namespace quantgate {
namespace {

std::string painted(const std::string& text, Outcome outcome, const View& view) {
    const char* code = outcome <= Outcome::missing    ? "1;31"
                       : outcome == Outcome::improved ? "1;32"
                                                      : "";
    return view.colour && *code != 0 ? fmt::format("\033[{}m{}\033[0m", code, text) : text;
}

}  // namespace

std::string aligned(const std::vector<Cells>& rows) {
    std::vector<size_t> widths(rows.front().size());
    for (const Cells& row : rows) {
        for (size_t i = 0; i < row.size(); ++i) {
            const auto letters =
                std::ranges::count_if(row[i], [](char c) { return (c & 0xc0) != 0x80; });
            widths[i] = std::max<size_t>(widths[i], letters);
        }
    }
    std::string text;
    for (const Cells& row : rows) {
        std::string line;
        for (size_t i = 0; i < row.size(); ++i) {
            line += i < 2 ? fmt::format("{:<{}}  ", row[i], widths[i])
                          : fmt::format("{:>{}}  ", row[i], widths[i]);
        }
        text += fmt::format("  {}\n", trim(one_line(line)));
    }
    return text;
}

std::string text_report(const Diff& diff, const View& view) {
    std::string text;
    const auto line = [&](const std::string& content) { text += one_line(content) + "\n"; };
    for (const Table& table : view.tables) {
        line(table.title + ": " + table.caption);
        text += aligned(table.rows) + "\n";
    }
    // Worst last, where a terminal shows it.
    std::vector<Finding> list = findings(diff);
    std::reverse(list.begin(), list.end());
    for (const Finding& finding : list) {
        const JudgedCase& judged = *finding.example;
        text += painted(fmt::format("{:<10}", name_of(judged.outcome)), judged.outcome, view);
        line(
            fmt::format("{}{}{}", finding.title, judged.detail.empty() ? "" : ": ", judged.detail));
        if (judged.fails || judged.outcome == Outcome::known) {
            line("          replay: " + judged.replay);
        }
    }
    if (diff.explanation) {
        std::ranges::for_each(explanation_lines(*diff.explanation), line);
    }
    for (const std::string& warning : all_warnings(diff)) {
        line("note      " + warning);
    }
    text += text.empty() || text.ends_with("\n\n") ? "" : "\n";
    line(provenance_line(diff));
    return text +
           painted(verdict_line(diff), diff.passed ? Outcome::improved : Outcome::fault, view) +
           "\n";
}

}  // namespace quantgate
