#pragma once

#include "harness/judge/evidence.h"
#include "harness/workflow/request.h"

namespace quantgate {

/// `eval --server`.
Evidence served_command(const Request& request);

}  // namespace quantgate
