#pragma once

// What in the run before stands for each file of the run after.

#include "harness/record/run.h"

namespace quantgate {

/// A file's case goes by its preset only while no other has that preset. This is the run before,
/// with its files under the names that they have now. Nothing if those are the same.
std::optional<Run> with_new_names(const Run& before, const Run& after);

/// Gives each file the figures that its run would have at the size of the file after, between its
/// nearest two. Returns the cases whose size lies outside the run's.
std::vector<std::string> move_to_equal_size(Run& before, const Run& after);

}  // namespace quantgate
