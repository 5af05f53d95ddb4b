#pragma once

// What the tables are made of.

#include "harness/report/tables.h"

namespace quantgate {

/// Empty for NaN.
std::string shown(double number, const char* format);

/// The figure, after the baseline's if that reads differently.
std::string figure(const JudgedCase& judged, const char* name, const char* format,
                   double scale = 1);

Cells row_start(const JudgedCase& judged, const Cells& figures);

/// Adds the table without its empty columns, unless it has no cases.
void add_table(std::vector<Table>& tables, Table table);

/// The case with its figures taken over the chunks that its change was judged on, where those are
/// more than the protocol's. A row would otherwise show a fall beside a rise.
JudgedCase as_paired(JudgedCase judged);

std::string rate(double per_second);

/// The metrics of a scored case's timing; none if it was not timed.
Metrics speed_of(const Diff& diff, const JudgedCase& judged, const std::string& kind);

}  // namespace quantgate
