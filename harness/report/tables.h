// The tables that reports show. Each has a header row.

#pragma once

#include "harness/judge/verdict.h"

namespace quantgate {

using Cells = std::vector<std::string>;

struct Table {
    std::string title;
    std::string caption;
    std::vector<Cells> rows;
    std::string legend;
    std::string footer;  ///< Leads to the command that repeats the figures, if that is known.
    std::string command;
};

/// Whether the case has a perplexity or a KLD.
bool scored(const JudgedCase& judged);

/// The id without its scope.
std::string case_name(const JudgedCase& judged);

/// A model's scored cases, smallest first.
std::vector<const JudgedCase*> scored_cases(const Diff& diff, const CaseId& scope);

/// The paired change with its interval, and the smallest change that the run could have seen.
Cells change_cells(const std::optional<LossChange>& loss);

/// Each model's figures, grid and benchmarks, then speed. A row is a case: its name, its outcome
/// or without a baseline its rank, and figures.
std::vector<Table> tables_of(const Diff& diff);

/// Presets as columns; figures, old and new, as rows.
std::vector<Table> scoreboards_of(const Diff& diff);

/// One preset between its neighbours in size, with F16. Throws if no model has it.
std::vector<Table> new_type_tables(const Diff& diff, const std::string& preset);

}  // namespace quantgate
