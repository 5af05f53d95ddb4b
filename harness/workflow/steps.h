#pragma once

// The steps that the measuring commands share.

#include "harness/checks/measurement.h"
#include "harness/judge/verdict.h"
#include "harness/workflow/request.h"

namespace quantgate {

TestedBuild open_build(const Build& build, const MeasureOptions& options);
TestedBuild open_build(const BuildPaths& paths, const MeasureOptions& options);
Suite suite_of(const MeasureOptions& options);
Depth depth_of(const MeasureOptions& options);

/// Inside a checkout of llama.cpp, a verdict on the bundled build would be taken for one on that.
void require_a_named_build(const BuildPaths& paths);

/// Whether the user chose the cases.
bool is_narrowed(const MeasureOptions& options);

bool asks_for_speed(const MeasureOptions& options);

void time_if_asked(const MeasureOptions& options, Measurement* before, Measurement& after);

/// `diff_options`, for a build that is measured now.
DiffOptions options_for(const Criteria& criteria, const TestedBuild& build,
                        const std::string& command, const std::string& flags,
                        bool same_version = true);

}  // namespace quantgate
