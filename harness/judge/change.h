#pragma once

#include "harness/judge/diff.h"

namespace quantgate {

/// A new preset is shown with this many on each side of it in size.
constexpr int kNeighbours = 2;

/// "631-633, 640".
std::string line_ranges(const Lines& lines);

/// Adds the change to the verdict. Lines that did not run are unchecked, and if none of the changed
/// quantization code ran, a pass becomes no verdict.
void judge_change(SourceChange change, Diff& diff);

/// The types and presets whose speed a reviewer would ask for: those whose results moved, those
/// that the change names, and a new preset's neighbours in size.
std::set<std::string> types_to_time(const Diff& diff, const SourceChange& change);

}  // namespace quantgate
