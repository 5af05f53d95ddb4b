#pragma once

#include "harness/run/run.h"
#include "harness/worker/worker.h"

namespace quantgate {

/// What a run was made with and on. It holds no paths, as baselines are shared.
Fields provenance_of(const Target& target, const std::string& suite);

/// A field of /proc/cpuinfo, or "unknown".
std::string cpu_info(std::string_view field);
std::string cpu_features();

/// The cores that this process may use.
int usable_cores();

}  // namespace quantgate
