#pragma once

// The CPUs that --cpu can build for.

#include "harness/binaries/cross.h"

namespace quantgate {

struct Cpu {
    std::string name;
    std::string folder;  ///< Of its kernels, under ggml-cpu/arch.
    std::vector<std::string> cmake_arguments;
    std::vector<std::string> macros;  ///< Those of its build's that ggml's conditions ask for.
    CrossTools tools;                 ///< Empty for a level of x86, which runs on this CPU.
    std::string feature;              ///< What this CPU must have for that.
    std::map<std::string, std::string> packages;  ///< Debian's, by a program of theirs.

    /// Why it cannot be built or run on this machine, and what to do. Empty if it can.
    [[nodiscard]] std::string obstacle() const;
};

/// Of those that compile a line, the likeliest to run it comes first.
const std::vector<Cpu>& known_cpus();

}  // namespace quantgate
