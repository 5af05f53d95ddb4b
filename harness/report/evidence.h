#pragma once

// What reports say of a change to the source.

#include "harness/report/tables.h"

namespace quantgate {

/// A line for each changed file of quantization code, with what became of its lines.
Cells change_lines(const Diff& diff);

/// The first bad commit, and then the commits that moved a figure or were stepped over.
Cells bisection_lines(const Diff& diff);

/// What llama.cpp's reviewers ask for, of the types that moved or were timed: size, quality and
/// speed in one table, the quantizers' errors, and a new preset's neighbours.
std::vector<Table> evidence_tables(const Diff& diff);

}  // namespace quantgate
