#pragma once

// Stored runs are shared, so they name files without their folders. The cache remembers the whole
// command line, for replays on the machine that made the run.

#include "harness/record/run.h"

namespace quantgate {

Run without_local_paths(Run run);

/// The run's arguments with their paths, if this machine's cache has them.
std::string local_arguments(const Run& run);

/// The command line of a `run` or an `eval` that a reader can repeat.
std::string command_to_repeat(const Run& run);

}  // namespace quantgate
