#pragma once

#include <vector>

#include "base/files.h"

namespace quantgate {

/// What it takes to compile and start a worker for a build that was cross-compiled.
struct CrossTools {
    /// As uname names it. Empty if this machine runs such programs itself.
    std::string processor;
    std::vector<std::string> compiler;  ///< Empty if the build does not tell.
    std::vector<std::string> emulator;  ///< Likewise.

    [[nodiscard]] bool big_endian() const { return processor == "s390x" || processor == "ppc64"; }
};

/// Starts the names of MinGW's tools.
constexpr const char* kMinGw = "x86_64-w64-mingw32-";

/// Debian's name for Linux on that processor, such as "aarch64-linux-gnu".
std::string triple_of(const std::string& processor);

/// `library` is one of the build's in `root`. Throws if no worker can be made for its processor.
CrossTools cross_tools_of(const fs::path& root, const fs::path& library);

/// The properties that give a RISC-V CPU vectors of half floats, by what `qemu --version` prints.
std::string half_floats_for(const std::string& qemu);

/// The command that starts a worker: the user's, or else the build's emulator. Throws if there is
/// neither, and this machine cannot run the build.
std::vector<std::string> runner_for(const CrossTools& tools, bool for_windows,
                                    const std::string& given);

}  // namespace quantgate
