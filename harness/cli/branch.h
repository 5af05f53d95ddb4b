#pragma once

#include "harness/cli/request.h"
#include "harness/judge/diff.h"

namespace quantgate {

/// Whether --before and --after are revisions of a repository, and not two build folders.
bool compares_revisions(const Request& request);

/// `compare` in a repository: builds both sides, judges them, and shows that the change ran.
Diff compare_revisions(const Request& request);

}  // namespace quantgate
