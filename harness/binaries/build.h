#pragma once

#include <vector>

#include "harness/binaries/cross.h"

namespace quantgate {

/// A llama.cpp install prefix, CMake build tree or unpacked release archive.
struct Build {
    fs::path root;
    std::vector<fs::path> include_folders;
    std::vector<fs::path> libraries;  ///< libllama and every libggml*, under their link names.
    fs::path backend_folder;          ///< Where a GGML_BACKEND_DL build keeps its backends.
    fs::path vocabularies;            ///< The models folder of its source, which may not be there.
    std::string sha256;               ///< Of the libraries and headers.
    std::map<std::string, std::string>
        stamps;  ///< Of the libraries when they were hashed, by path.
    std::vector<std::string>
        system_libraries;  ///< What a static build links besides, as arguments.
    /// Of llama.h and ggml.h, shortened. Every build of one version of the source has the same.
    std::string api_sha256;
    bool is_ik_llama =
        false;  ///< It is of the fork ik_llama.cpp, which has all of ggml in libggml.
    std::string warning;
    /// Its "commit", "build_number" and "cmake" options, as far as they can be known.
    std::map<std::string, std::string> origin;
    CrossTools cross;

    [[nodiscard]] bool is_static() const { return library("ggml").extension() == ".a"; }
    [[nodiscard]] bool is_for_windows() const { return library("ggml").extension() == ".dll"; }
    [[nodiscard]] bool is_for_macos() const { return library("ggml").extension() == ".dylib"; }
    /// Without it, only quantizers and kernels can be checked.
    [[nodiscard]] bool has_llama() const { return !library("llama").empty(); }
    /// A GGML_BACKEND_DL build's CPU libraries, by names such as "cpu-haswell".
    [[nodiscard]] std::map<std::string, fs::path> cpu_variants() const;

    /// Whether a string in libllama ends in the word. llama.h lists no architectures or keys.
    [[nodiscard]] bool mentions(const std::string& word) const;

    /// The folder of its source, where it has one.
    [[nodiscard]] fs::path source() const { return header("llama.h").parent_path().parent_path(); }

    /// libmtmd and its header, or empty paths.
    [[nodiscard]] std::pair<fs::path, fs::path> multimodal() const;

    /// The path of a header, or of a library such as "ggml-base", or an empty one.
    [[nodiscard]] fs::path header(std::string_view name) const;
    [[nodiscard]] fs::path library(std::string_view name) const;
    [[nodiscard]] std::vector<fs::path> headers() const;

    /// Compiler arguments that build a program against ggml, and nothing but this build's ggml.
    [[nodiscard]] std::vector<std::string> ggml_flags() const;
    /// Those that add one shared library, if the build has it.
    [[nodiscard]] std::vector<std::string> link_flags(std::string_view name) const;
};

/// An empty `folder` means the default build, which scripts/setup installs.
/// `headers`, a checkout or an include folder, serves a build that has none.
Build find_build(const fs::path& folder, const fs::path& headers = {});

}  // namespace quantgate
