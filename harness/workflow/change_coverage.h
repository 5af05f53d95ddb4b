#pragma once

// Which of a change's lines the cases execute.

#include "harness/source/source_builds.h"
#include "harness/workflow/comparison.h"

namespace quantgate {

/// How to run a measurement's cases on another build.
struct Rerun {
    Suite suite;
    SelectionOptions selection;
    WorkerOptions worker;
    CacheOptions cache;
    bool failed = false;  ///< No pass is at stake, so only the cases that it reaches are tried.
};

/// Runs the cases that the change reaches again on a build that counts lines, the likeliest first,
/// until each changed line has run or no case is left. What they compute there is thrown away. A
/// case with a known fault judges nothing, and is left out.
SourceChange trace_change(const ChangeText& change, SourceBuilds& builds, const Revision& revision,
                          Comparison& comparison, const Rerun& rerun);

}  // namespace quantgate
