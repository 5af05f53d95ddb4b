// The commands that measure.

#pragma once

#include "harness/judge/verdict.h"
#include "harness/workflow/request.h"

namespace quantgate {

Evidence run_command(const Request& request);
Evidence check_command(const Request& request);
Evidence compare_command(const Request& request);
Evidence explain_command(const Request& request);
Evidence eval_command(const Request& given);

}  // namespace quantgate
