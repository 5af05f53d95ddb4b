#include "base/machine.h"

#include <algorithm>

#include <fmt/chrono.h>

#include "base/text.h"

namespace quantgate {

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
