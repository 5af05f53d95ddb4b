#pragma once

#include "harness/judge/evidence.h"

namespace quantgate {

/// A new preset is shown with this many on each side of it in size.
constexpr int kNeighbours = 2;

/// "631-633, 640".
std::string line_ranges(const Lines& lines);

/// The changed lines that did not run, and a blocking gap for each file of which nothing did.
std::vector<Unchecked> gaps_in_change(const Evidence& evidence);

/// Filters for the timings that a reviewer would ask for: the kernels or quantizers that the change
/// names or moves, and a new preset's neighbours in size. `with_models` adds those types' presets.
std::vector<std::string> timings_for(const Evidence& evidence, const SourceChange& change,
                                     bool with_models);

}  // namespace quantgate
