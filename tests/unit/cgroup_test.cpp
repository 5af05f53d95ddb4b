#include "base/cgroup.h"

#include <gtest/gtest.h>

namespace quantgate {
namespace {

CgroupLimits limits_with(const std::string& membership,
                         const std::map<std::string, std::string>& settings) {
    const TemporaryFolder root(fs::temp_directory_path() / "cgroup-");
    fs::create_directories(root.path() / "proc/self");
    write_file(root.path() / "proc/self/cgroup", membership);
    for (const auto& [name, text] : settings) {
        const fs::path file = root.path() / "sys/fs/cgroup" / name;
        fs::create_directories(file.parent_path());
        write_file(file, text + "\n");
    }
    return cgroup_limits(root.path());
}

TEST(Cgroup, AJobIsHeldToTheTightestOfItsParents) {
    const CgroupLimits limits =
        limits_with("0::/slurm/job:7/step\n", {{"slurm/memory.max", "9000"},
                                               {"slurm/job:7/memory.max", "4000"},
                                               {"slurm/job:7/cpu.max", "250000 100000"},
                                               {"slurm/job:7/step/memory.max", "max"},
                                               {"slurm/job:7/step/cpu.max", "max 100000"},
                                               {"slurm/other/memory.max", "1"}});
    EXPECT_EQ(limits.bytes, 4000);
    EXPECT_EQ(limits.cores, 2.5);
}

TEST(Cgroup, AContainerOfVersion1HasItsGroupAtTheRoot) {
    const CgroupLimits limits = limits_with("4:memory:/docker/abc\n2:cpu,cpuacct:/docker/abc\n",
                                            {{"memory/memory.limit_in_bytes", "2048"},
                                             {"cpu,cpuacct/cpu.cfs_quota_us", "50000"},
                                             {"cpu,cpuacct/cpu.cfs_period_us", "100000"}});
    EXPECT_EQ(limits.bytes, 2048);
    EXPECT_EQ(limits.cores, 0.5);
}

TEST(Cgroup, NoLimitIsInfinite) {
    const CgroupLimits limits = limits_with(
        "1:cpu:/\n0::/\n", {{"cpu/cpu.cfs_quota_us", "-1"}, {"cpu/cpu.cfs_period_us", "100000"}});
    EXPECT_EQ(limits.bytes, INFINITY);
    EXPECT_EQ(limits.cores, INFINITY);
}

}  // namespace
}  // namespace quantgate
