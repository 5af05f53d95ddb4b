#pragma once

#include <set>

#include "base/files.h"

namespace quantgate {

struct Symbols {
    std::set<std::string> imported;
    std::set<std::string> exported;
};

/// The processor that a library is for, as uname names it, or nothing if it is this machine's.
std::string foreign_processor_of(const fs::path& library);

/// The dynamic symbols of a shared library.
Symbols symbols_of(const fs::path& library);

/// What is loaded from the file, less its build id, which changes with every commit. Debug
/// information is never loaded.
std::string loaded_bytes(const fs::path& library);

}  // namespace quantgate
