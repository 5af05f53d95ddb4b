#pragma once

#include <cmath>

#include "base/files.h"

namespace quantgate {

/// What a container or a scheduler allows this process. Infinite where there is no limit.
struct CgroupLimits {
    double bytes = INFINITY;
    double cores = INFINITY;
};

/// The tightest of the process's own cgroups and their parents, in either version. `root` holds
/// proc/ and sys/.
CgroupLimits cgroup_limits(const fs::path& root = "/");

}  // namespace quantgate
