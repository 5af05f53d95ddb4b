#pragma once

#include "harness/build/build.h"

namespace quantgate {

struct CommandResult {
    int status = 0;      ///< 127 if the program was not found; 128 + the signal if it was killed.
    std::string output;  ///< Standard output and error together.
};

/// Runs a program found on PATH, without a shell.
CommandResult run_program(const std::vector<std::string>& arguments);

/// The adapter for this build, compiled with $CXX or c++ unless the cache has it.
fs::path compile_adapter(const Build& build);

}  // namespace quantgate
