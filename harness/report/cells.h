#pragma once

// What the tables are made of.

#include "harness/report/tables.h"

namespace quantgate {

/// Empty if it was not measured.
std::string shown(Figure number, const char* format, double scale = 1);

/// To the second digit of its error.
std::string with_error(Figure value, Figure its_error, int least_digits = 0, double scale = 1,
                       const char* unit = "");

/// The figure, after the baseline's if that reads differently.
template <typename T>
std::string figure(const JudgedCase& judged, Figure T::*field, const char* format,
                   double scale = 1) {
    const std::string now = shown(judged.result.as<T>().*field, format, scale);
    const std::string old = judged.before && judged.outcome != Outcome::identical
                                ? shown(judged.before->as<T>().*field, format, scale)
                                : "";
    return old.empty() || now.empty() || old == now ? now : old + " → " + now;
}

/// Its outcome's name, or "expected" for one that is excused.
std::string outcome_word(const JudgedCase& judged);

Cells row_start(const JudgedCase& judged, const Cells& figures);

/// Adds the table without its empty columns, unless it has no cases.
void add_table(std::vector<Table>& tables, Table table);

/// The case with its figures taken over the chunks that its change was judged on, where those are
/// more than the protocol's. A row would otherwise show a fall beside a rise.
JudgedCase as_paired(JudgedCase judged);

std::string rate(Figure per_second);

/// A scored case's timing; none if it was not timed.
Rates speed_of(const Diff& diff, const JudgedCase& judged, const std::string& kind);

}  // namespace quantgate
