#pragma once

#include <functional>

#include "harness/binaries/build.h"

namespace quantgate {

struct WorkerProgram {
    fs::path path;
    std::string sha256;                     ///< Of its sources and the build's headers.
    std::vector<fs::path> library_folders;  ///< Where Windows must look for DLLs, the last first.
};

/// All that a compiled worker depends on.
struct WorkerRecipe {
    std::string source;  ///< Macros, and the files that no worker can do without.
    /// The files that serve only some suites. One that does not compile is left out.
    std::vector<std::string> parts;
    std::string sources_sha256;
    std::vector<std::string> compiler;
    std::vector<std::string> flags;
    /// Shared libraries by their names alone, so that a rebuilt kernel needs no new worker.
    std::string libraries;
};

/// $CXX or c++, in words.
std::vector<std::string> compiler();

WorkerRecipe worker_recipe(const Build& build);

std::vector<fs::path> library_folders_for(const Build& build, const WorkerRecipe& recipe);

/// Gives what was made for that key before, or else makes it.
using Keeper =
    std::function<std::string(const std::string& key, const std::function<std::string()>& make)>;

/// Writes the program, and its object beside it.
void compile_worker(const Build& build, const WorkerRecipe& recipe, const fs::path& program,
                    const Keeper& keep);

}  // namespace quantgate
