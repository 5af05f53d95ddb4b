// What the text, Markdown and HTML reports all say.
#pragma once

#include "harness/judge/findings/finding.h"
#include "harness/report/tables.h"

namespace quantgate {

/// Cases that call for one remark: the same suite, type, outcome and cause.
struct CaseGroup {
    const JudgedCase* example;
    size_t count = 0;
    std::string title;
};

/// Worst first. Identical cases are left out, and so are harmless ones that the table shows.
std::vector<CaseGroup> case_groups(const Diff& diff);

/// Whether it is a harmless change whose figures a table has.
inline bool told_by_table(const JudgedCase& judged) {
    return judged.outcome == Outcome::changed && !judged.fails && scored(judged);
}

/// What to run next, or to add to the command.
struct Advice {
    std::string words;
    std::string command;
};

std::vector<Advice> advice_for(const Finding& finding);

/// Without a baseline, and for users' own files, the tables are what was asked for.
bool asks_for_tables(const Diff& diff);

/// What the reader is to do, in a sentence. Empty where no change was judged.
std::string next_step(const Diff& diff, const std::vector<Finding>& findings);

/// A new preset beside its neighbours, in few columns. Otherwise no rows.
std::vector<Cells> rows_for(const Diff& diff, const Finding& finding);

/// "PASS", "FAIL" or "COULD NOT JUDGE".
std::string verdict_word(const Diff& diff);
/// "PASS: 70 identical, 2 known; 2 unchecked".
std::string verdict_line(const Diff& diff);
/// By its commit, or else by the hash of its libraries.
std::string build_name(const Fields& provenance);
std::string provenance_line(const Diff& diff, bool with_signature = true);
/// What was measured, in counts.
std::string checked_line(const Diff& diff);

std::vector<Unchecked> gaps_of(const Diff& diff, Effect effect);

/// Those that are worth knowing, but for known faults of types that a change does not name.
std::vector<Unchecked> notable_gaps(const Diff& diff);

/// The gaps that are worth knowing, and a count of the cases that do not apply.
Cells gap_lines(const Diff& diff);

/// A line for each reason, with the cases that it holds for. `by_kind` joins reasons of one kind.
std::vector<std::string> unchecked_lines(const std::vector<Unchecked>& unchecked,
                                         bool by_kind = false);

std::string protocol_line(const Fields& protocol);

/// A heading, then lines that start with two spaces.
std::vector<std::string> explanation_lines(const Explanation& explanation);

/// The run's warnings, then its cases'. `brief` leaves out those of cases that are as before.
std::vector<std::string> all_warnings(const Diff& diff, bool brief = false);

}  // namespace quantgate
