#pragma once

// The tables of a run that has no baseline, as a model card shows them.

#include "harness/report/tables.h"

namespace quantgate {

/// The model's own name, if the run has it, or else the scope.
std::string title_of(const Diff& diff, const CaseId& scope);

/// The name of an existing file, or else of the case.
std::string file_name(const Diff& diff, const JudgedCase& judged);

/// A row for each file, the smallest first, and one for the reference.
Table card_of(const Diff& diff, const CaseId& scope);

/// Files by settings, each against the plain setting, which `scope` has.
Table grid_of(const Diff& diff, const CaseId& scope);

/// Whether the report is for its tables, as it has some, and nothing failed or was compared.
bool is_card(const Diff& diff);

/// With the command that repeats its figures, if that is known.
void add_footer(const Diff& diff, Table& table);

/// Whether a model's table and plot give sizes in GiB, and not in MiB.
bool is_in_gib(const Diff& diff, const CaseId& scope);

}  // namespace quantgate
