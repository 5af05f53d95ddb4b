#pragma once

#include "base/files.h"

namespace quantgate {

/// A variable of a CMake build tree's cache, or nothing.
std::string cmake_value(const fs::path& tree, const std::string& name);

/// The "commit", "build_number" and "cmake" options that a build tree or an install prefix states.
std::map<std::string, std::string> origin_of(const fs::path& root);

/// An install prefix's GGML_BACKEND_DIR, or an empty path. If the prefix holds the end of that
/// path, it has been moved or copied, and its own folder is the one.
fs::path backend_folder_of(const fs::path& root);

}  // namespace quantgate
