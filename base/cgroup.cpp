#include "base/cgroup.h"

#include <algorithm>

namespace quantgate {
namespace {

/// No limit is written as "max" or as -1, or the file is missing.
double limit_in(const fs::path& file, int place = 0) {
    std::ifstream in(file);
    double number = 0;
    for (int i = 0; i <= place; ++i) {
        in >> number;
    }
    return in && number > 0 ? number : INFINITY;
}

void tighten(const fs::path& group, CgroupLimits& limits) {
    const auto share = [](double quota, double period) {
        return std::isfinite(period) ? quota / period : INFINITY;
    };
    limits.bytes =
        std::min({limits.bytes, limit_in(group / "memory.max"), limit_in(group / "memory.high"),
                  limit_in(group / "memory.limit_in_bytes")});
    limits.cores = std::min(
        {limits.cores, share(limit_in(group / "cpu.max"), limit_in(group / "cpu.max", 1)),
         share(limit_in(group / "cpu.cfs_quota_us"), limit_in(group / "cpu.cfs_period_us"))});
}

}  // namespace

CgroupLimits cgroup_limits(const fs::path& root) {
    CgroupLimits limits;
    std::ifstream groups(root / "proc/self/cgroup");
    // Each line is NUMBER:CONTROLLERS:PATH. Version 2 names no controllers, and a container may
    // have its own group mounted in place of the root.
    for (std::string number, controllers, path; std::getline(groups, number, ':') &&
                                                std::getline(groups, controllers, ':') &&
                                                std::getline(groups, path);) {
        fs::path group = root / "sys/fs/cgroup" / controllers;
        tighten(group, limits);
        for (const fs::path& name : fs::path(path).relative_path()) {
            tighten(group /= name, limits);
        }
    }
    return limits;
}

}  // namespace quantgate
