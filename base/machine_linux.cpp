#include <malloc.h>
#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>

#include "base/cgroup.h"
#include "base/command.h"
#include "base/machine.h"
#include "base/text.h"

namespace quantgate {
namespace {

std::string cpu_info(std::string_view field) {
    std::ifstream info("/proc/cpuinfo");
    for (std::string line; std::getline(info, line);) {
        if (line.starts_with(field)) {
            return std::string(trim(line.substr(line.find(':') + 1)));
        }
    }
    return "unknown";
}

}  // namespace

std::string cpu_model() {
    static const std::string name =
        cpu_info("model name") != "unknown"
            ? cpu_info("model name")
            : cpu_named_by(run_program({"env", "LC_ALL=C", "lscpu"}).output,
                           cpu_info("CPU implementer") + " part " + cpu_info("CPU part"));
    return name;
}

std::string cpu_features() {
    return cpu_info("flags") != "unknown" ? cpu_info("flags") : cpu_info("Features");  // x86 or Arm
}

int usable_cores() {
    cpu_set_t cores;
    const int allowed = sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
    return static_cast<int>(std::min<double>(allowed, std::ceil(cgroup_limits().cores)));
}

double memory_bytes() {
    static const double limit = cgroup_limits().bytes;
    return std::min(limit, static_cast<double>(sysconf(_SC_PHYS_PAGES)) *
                               static_cast<double>(sysconf(_SC_PAGESIZE)));
}

void keep_to_core(int number, int count) {
    static cpu_set_t all;
    if (sched_getaffinity(0, sizeof all, &all) != 0 || CPU_COUNT(&all) != count) {
        return;
    }
    cpu_set_t own{};
    for (int core = 0; core < CPU_SETSIZE; ++core) {
        if (CPU_ISSET(core, &all) && number-- == 0) {
            CPU_SET(core, &own);
        }
    }
    sched_setaffinity(0, sizeof own, &own);
    pthread_atfork(nullptr, nullptr, [] { sched_setaffinity(0, sizeof all, &all); });
    const sched_param priority{};
    sched_setscheduler(0, SCHED_BATCH, &priority);  // the one that is woken waits for its turn
}

void keep_freed_memory() {
    mallopt(M_MMAP_THRESHOLD, 32 << 20);
    mallopt(M_TRIM_THRESHOLD, 128 << 20);
}

}  // namespace quantgate
