#pragma once

#include "harness/build/build.h"
#include "harness/run/run.h"

namespace quantgate {

/// What a run was made with and on. It holds no paths, as baselines are shared.
Fields provenance_of(const Build& build, const std::string& suite);

/// The cores that this process may use.
int usable_cores();

}  // namespace quantgate
