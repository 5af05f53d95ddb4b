#pragma once

#include "harness/build/build.h"
#include "harness/cache/cache.h"

namespace quantgate {

struct CommandResult {
    int status = 0;      ///< 127 if the program was not found; 128 + the signal if it was killed.
    std::string output;  ///< Standard output and error together.
};

/// Runs a program found on PATH, without a shell.
CommandResult run_program(const std::vector<std::string>& arguments);

struct CompiledAdapter {
    fs::path path;
    std::string sha256;  ///< Of its sources and the build's headers.
};

/// $CXX or c++, in words.
std::vector<std::string> compiler();

/// Puts the adapter for this build in `folder`, compiling it unless the cache has it.
CompiledAdapter compile_adapter(const Build& build, const Cache& cache, const fs::path& folder);

}  // namespace quantgate
