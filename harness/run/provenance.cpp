#include "harness/run/provenance.h"

#include <sched.h>

#include <ctime>

#include <fmt/chrono.h>

#include "base/text.h"

namespace quantgate {
namespace {

std::string cpu_name() {
    std::ifstream info("/proc/cpuinfo");
    for (std::string line; std::getline(info, line);) {
        if (line.starts_with("model name")) {
            return std::string(trim(line.substr(line.find(':') + 1)));
        }
    }
    return "unknown";
}

}  // namespace

Fields provenance_of(const Build& build, const std::string& suite) {
    return {{"build", build.sha256},
            {"cpu", cpu_name()},
            {"date", fmt::format("{:%Y-%m-%dT%H:%M:%SZ}", fmt::gmtime(std::time(nullptr)))},
            {"quantgate", QUANTGATE_VERSION},
            {"suite", fs::path(suite).stem()}};
}

int usable_cores() {
    cpu_set_t cores;
    return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

}  // namespace quantgate
