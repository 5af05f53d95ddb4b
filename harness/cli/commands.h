// The commands that measure.

#pragma once

#include "harness/cli/request.h"
#include "harness/config/suite.h"
#include "harness/judge/diff.h"
#include "harness/run/tested_build.h"

namespace quantgate {

TestedBuild open_build(const BuildPaths& paths, const MeasureOptions& options);
Suite suite_of(const MeasureOptions& options);

Diff run_command(const Request& request);
Diff check_command(const Request& request);
Diff compare_command(const Request& request);
Diff explain_command(const Request& request);
Diff eval_command(const Request& given);

}  // namespace quantgate
