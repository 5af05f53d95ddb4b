#pragma once

// --cpu: the comparison of two revisions, made again for other CPUs.

#include "harness/workflow/elsewhere.h"

namespace quantgate {

/// Throws if a CPU that --cpu names cannot be tested here.
void require_cpus(const std::vector<std::string>& asked, const MeasureOptions& options);

/// Adds those that --cpu names or picks to this machine's verdict and lines. Returns what stands in
/// the way of a CPU that would run further lines, or nothing.
std::string compare_other_cpus(const std::vector<std::string>& asked, const Branch& branch,
                               SourceChange& change, Evidence& evidence);

}  // namespace quantgate
