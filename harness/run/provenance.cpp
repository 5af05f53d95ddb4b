#include "harness/run/provenance.h"

#include <sched.h>

#include <ctime>

#include <fmt/chrono.h>

#include "base/text.h"

namespace quantgate {

std::string cpu_info(std::string_view field) {
    std::ifstream info("/proc/cpuinfo");
    for (std::string line; std::getline(info, line);) {
        if (line.starts_with(field)) {
            return std::string(trim(line.substr(line.find(':') + 1)));
        }
    }
    return "unknown";
}

std::string cpu_features() {
    return cpu_info("flags") != "unknown" ? cpu_info("flags") : cpu_info("Features");  // x86 or Arm
}

Fields provenance_of(const Target& target, const std::string& suite) {
    Fields fields{{"build", target.build.sha256},
                  {"cpu", cpu_info("model name")},
                  {"date", fmt::format("{:%Y-%m-%dT%H:%M:%SZ}", fmt::gmtime(std::time(nullptr)))},
                  {"quantgate", QUANTGATE_VERSION},
                  {"suite", fs::path(suite).stem()}};
    if (!target.cpu_library.empty()) {
        fields["cpu_variant"] = target.cpu_library.stem();
    }
    return fields;
}

int usable_cores() {
    cpu_set_t cores;
    return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

}  // namespace quantgate
