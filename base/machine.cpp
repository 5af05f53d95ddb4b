#include "base/machine.h"

#include <fmt/chrono.h>

namespace quantgate {

std::string timestamp() {
    return fmt::format("{:%Y-%m-%dT%H:%M:%SZ}", fmt::gmtime(std::time(nullptr)));
}

}  // namespace quantgate
