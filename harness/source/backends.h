#pragma once

// ggml's backends, and the other parts that are built only on request or for another CPU.

#include "harness/source/edited_file.h"

namespace quantgate {

/// Each list is separated by spaces.
struct OptionalBackend {
    std::string name;
    std::string folders;
    std::string flags;    ///< What `compare` takes to build and run it, if it can.
    std::string devices;  ///< How the names of those that run its code start.
    std::string macros;   ///< Globs. They choose it in the files that it shares with CUDA.

    [[nodiscard]] bool is_a_cpu() const { return folders.starts_with("arch/"); }
    [[nodiscard]] bool runs_on(const std::string& device) const;
};

/// Each is null for code that every build has.
const OptionalBackend* optional_backend_of(const std::string& path);
const OptionalBackend* optional_backend_of(const EditedFile& file, int line);
const OptionalBackend* optional_backend_named(const std::string& name);

}  // namespace quantgate
