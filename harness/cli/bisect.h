#pragma once

#include "harness/cli/request.h"
#include "harness/judge/verdict.h"

namespace quantgate {

/// The verdict on the first bad commit against the good one, or on the last if that passes.
Evidence bisect_command(const Request& request);

}  // namespace quantgate
