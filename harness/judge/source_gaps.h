#pragma once

#include "harness/judge/evidence.h"

namespace quantgate {

/// A new preset is shown with this many on each side of it in size.
constexpr int kNeighbours = 2;

/// "631-633, 640".
std::string line_ranges(const Lines& lines);

/// The changed lines that did not run, and a blocking gap for each file of which nothing did.
std::vector<Unchecked> gaps_in_change(const Evidence& evidence);

/// The types and presets whose speed a reviewer would ask for: those whose results moved, those
/// that the change names, and a new preset's neighbours in size.
std::set<std::string> types_to_time(const Evidence& evidence, const SourceChange& change);

}  // namespace quantgate
