#pragma once

#include "harness/judge/verdict.h"
#include "harness/workflow/request.h"

namespace quantgate {

/// The verdict on the first bad commit against the good one, or on the last if that passes.
Evidence bisect_command(const Request& request);

}  // namespace quantgate
