#pragma once

#include "harness/judge/verdict.h"
#include "harness/workflow/request.h"

namespace quantgate {

/// `compare` in a repository: builds both sides, judges them, and shows that the change ran.
Evidence compare_revisions_command(Request request);

}  // namespace quantgate
