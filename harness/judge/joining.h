#pragma once

// The evidence of several comparisons of the same two revisions.

#include "harness/judge/evidence.h"

namespace quantgate {

/// Adds cases that `all` does not have.
void add_cases(Evidence own, Evidence& all);

/// Adds another CPU's cases, under ids that end in @NAME.
void add_cpu(const OtherCpu& cpu, Evidence own, Evidence& all);

/// Takes in what became of changed lines on another CPU. A line counts as run if any CPU ran it.
void add_lines(const std::string& cpu, const std::vector<ChangedFile>& own, SourceChange& all);

}  // namespace quantgate
