#pragma once

#include "harness/judge/verdict.h"
#include "harness/workflow/request.h"

namespace quantgate {

/// Whether --before and --after are revisions of a repository, and not two build folders.
bool compares_revisions(const Request& request);

/// `compare` in a repository: builds both sides, judges them, and shows that the change ran.
Evidence compare_revisions(Request request);

}  // namespace quantgate
