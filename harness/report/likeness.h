#pragma once

// Embeddings, ranks, KLD by position and greedy text, as tables and a plot.

#include "harness/report/svg.h"
#include "harness/report/tables.h"

namespace quantgate {

/// Those of a model's grid are in the plain setting's.
std::vector<Table> likeness_tables(const Diff& diff, const CaseId& scope);

constexpr double kPositionPlotHeight = 420;

/// False if no file of the model has KLD by position.
bool draw_positions(const Diff& diff, const CaseId& scope, Svg& svg, double top);

std::string position_plot(const Diff& diff, const CaseId& scope);

}  // namespace quantgate
