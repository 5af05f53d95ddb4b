#pragma once

#include <vector>

#include "base/files.h"

namespace quantgate {

/// A llama.cpp install prefix or CMake build tree with shared libraries.
struct Build {
    fs::path root;
    std::vector<fs::path> include_folders;
    std::vector<fs::path> libraries;  ///< libllama and every libggml*, under their link names.
    fs::path backend_folder;          ///< Where a GGML_BACKEND_DL build keeps its backends.
    std::string sha256;               ///< Of the libraries and headers.
    std::string warning;

    /// The path of a header or library, or an empty one.
    [[nodiscard]] fs::path header(std::string_view name) const;
    [[nodiscard]] fs::path library(std::string_view name) const;
    [[nodiscard]] std::vector<fs::path> headers() const;

    /// Compiler arguments that build a program against ggml, and nothing but this build's ggml.
    [[nodiscard]] std::vector<std::string> ggml_flags() const;
};

/// An empty `folder` means the default build, which scripts/setup installs.
Build find_build(const fs::path& folder);

}  // namespace quantgate
