#pragma once

#include "base/files.h"

namespace quantgate {

/// The "commit", "build_number" and "cmake" options that a build tree or an install prefix states.
std::map<std::string, std::string> origin_of(const fs::path& root);

}  // namespace quantgate
