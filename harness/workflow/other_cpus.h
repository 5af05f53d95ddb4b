#pragma once

// --cpu: the comparison of two revisions, made again for other CPUs.

#include "harness/judge/verdict.h"
#include "harness/workflow/change_coverage.h"
#include "harness/workflow/request.h"

namespace quantgate {

/// Two revisions, with the builds for this machine.
struct Branch {
    SourceBuilds& builds;
    Revision before;
    Revision after;
    ChangeText text;
    std::string flags;  ///< They name the two revisions, for replay commands.
    MeasureOptions options;
    Criteria criteria;
    fs::path baseline;
    std::set<Family> out_of_reach;  ///< On this machine, where they did not run.
};

/// Throws if a CPU that --cpu names cannot be tested here.
void require_cpus(const std::vector<std::string>& asked, const MeasureOptions& options);

/// Adds those that --cpu names or picks to this machine's verdict and lines. Returns what stands in
/// the way of a CPU that would run further lines, or nothing.
std::string compare_other_cpus(const std::vector<std::string>& asked, const Branch& branch,
                               SourceChange& change, Evidence& evidence);

}  // namespace quantgate
