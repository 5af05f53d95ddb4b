// What the text, Markdown and HTML reports all say.
#pragma once

#include "harness/report/tables.h"

namespace quantgate {

/// Cases that call for one remark: the same suite, type, outcome and cause.
struct Finding {
    const JudgedCase* example;
    size_t count = 0;
    std::string title;
};

/// Worst first. Identical cases are left out, and so are harmless ones that the table shows.
std::vector<Finding> findings(const Diff& diff);

/// Whether it is a harmless change whose figures a table has.
inline bool told_by_table(const JudgedCase& judged) {
    return judged.outcome == Outcome::changed && !judged.fails && scored(judged);
}

/// "PASS: 70 identical, 2 known; 2 unchecked".
std::string verdict_line(const Diff& diff);
/// By its commit, or else by the hash of its libraries.
std::string build_name(const Fields& provenance);
std::string provenance_line(const Diff& diff);
/// What was measured, in counts.
std::string checked_line(const Diff& diff);

std::vector<Unchecked> gaps_of(const Diff& diff, Effect effect);

/// The gaps that are worth knowing, and a count of the cases that do not apply.
Cells gap_lines(const Diff& diff);

/// A line for each reason, with the cases that it holds for. `by_kind` joins reasons of one kind.
std::vector<std::string> unchecked_lines(const std::vector<Unchecked>& unchecked,
                                         bool by_kind = false);

std::string protocol_line(const Fields& protocol);

/// A heading, then lines that start with two spaces.
std::vector<std::string> explanation_lines(const Explanation& explanation);

/// The run's warnings, then its cases'.
std::vector<std::string> all_warnings(const Diff& diff);

}  // namespace quantgate
