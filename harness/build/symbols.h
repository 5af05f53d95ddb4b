#pragma once

#include <set>

#include "base/files.h"

namespace quantgate {

struct Symbols {
    std::set<std::string> imported;
    std::set<std::string> exported;
};

/// The dynamic symbols of a shared library for this machine.
Symbols symbols_of(const fs::path& library);

}  // namespace quantgate
