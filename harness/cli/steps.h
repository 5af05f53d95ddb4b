#pragma once

// The steps that the measuring commands share.

#include "harness/cli/request.h"
#include "harness/judge/diff.h"
#include "harness/run/measurement.h"

namespace quantgate {

TestedBuild open_build(const Build& build, const MeasureOptions& options);
TestedBuild open_build(const BuildPaths& paths, const MeasureOptions& options);
Suite suite_of(const MeasureOptions& options);
Depth depth_of(const Request& request);

/// Commands that judge no baseline still take its word on which faults are known.
Run known_faults(const Request& request, const TestedBuild& build);

void time_if_asked(const Request& request, Measurement* before, Measurement& after);

/// `command` is what replays start with, after the program's name.
DiffOptions options_for(const Request& request, const TestedBuild& build,
                        const std::string& command, bool same_version = true);

/// Adds the explanation of the request's case, if it names one of a model.
Diff with_explanation(Diff diff, const Request& request, const Run& before, Measurement& after);

}  // namespace quantgate
