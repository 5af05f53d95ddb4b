// The commands that measure.

#pragma once

#include "harness/cli/request.h"
#include "harness/judge/diff.h"

namespace quantgate {

Diff run_command(const Request& request);
Diff check_command(const Request& request);
Diff compare_command(const Request& request);
Diff explain_command(const Request& request);
Diff eval_command(const Request& given);

}  // namespace quantgate
