#include "base/machine.h"

#include <algorithm>

#include <fmt/chrono.h>

#include "base/text.h"

namespace quantgate {

std::string cpu_named_by(std::string_view lscpu, const std::string& numbers) {
    std::vector<std::string> names;
    for (const std::string& line : split(lscpu, '\n')) {
        const std::string_view name = trim(std::string_view(line).substr(line.find(':') + 1));
        names.insert(names.end(), line.starts_with("Model name:") && name != "-" ? 1 : 0,
                     std::string(name));
    }
    return !names.empty()                 ? fmt::to_string(fmt::join(names, " and "))
           : contains(numbers, "unknown") ? "unknown"
                                          : "Arm " + numbers;
}

bool tells_of_no_memory(std::string_view output) {
    return std::ranges::any_of(
        std::array{"bad_alloc", "failed to allocate", "cannot allocate", "unable to allocate",
                   "insufficient memory", "out of memory", "outofdevicememory", "memory exhausted",
                   "thread creation failed", "resource temporarily unavailable", "killed signal",
                   "failed to map segment"},
        [words = lower(output)](const char* sign) { return contains(words, sign); });
}

std::string timestamp(std::time_t time) {
    return fmt::format("{:%Y-%m-%dT%H:%M:%SZ}", fmt::gmtime(time));
}

}  // namespace quantgate
