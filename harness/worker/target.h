#pragma once

#include <memory>

#include "harness/binaries/compile.h"
#include "harness/worker/lavapipe.h"
#include "harness/worker/remote.h"

namespace quantgate {

/// A build, and how its workers are started.
struct Target {
    Build build;
    WorkerProgram program;
    std::vector<std::string> runner;               ///< Words before the program's path.
    std::map<std::string, std::string> variables;  ///< The user's, from --env.
    std::string device;
    fs::path cpu_library;     ///< The CPU variant of a GGML_BACKEND_DL build; empty for its best.
    int threads = 1;          ///< For all workers together.
    unsigned time_limit = 0;  ///< Seconds. Unless 0, it replaces every job's own.
    bool sums_f16_in_half = false;  ///< As Arm's CPUs with FP16 vector arithmetic do.
    bool has_kleidiai = false;
    bool has_fp4_cores = false;
    std::optional<LavapipePath> lavapipe;
    bool watched = false;                        ///< Its workers can tell which functions have run.
    std::shared_ptr<const RemoteFolder> remote;  ///< If the runner is ssh.

    [[nodiscard]] bool on_cpu() const { return device == "cpu" || device == "blas"; }

    /// Another machine is taken to have the build's processor.
    [[nodiscard]] bool emulated() const;
    /// Whether the worker is to load glibc's check of the heap.
    [[nodiscard]] bool checks_heap() const;

    /// Seconds for a call that may take `own` on a real CPU. qemu is up to 100 times slower.
    [[nodiscard]] unsigned time_limit_for(unsigned own) const {
        return time_limit > 0 ? time_limit : own * (emulated() ? 20 : 1);
    }

    /// The worker's, without the variables that would change llama.cpp's results.
    [[nodiscard]] Launch launch() const;

    /// The names of this process's variables that are kept from workers so.
    [[nodiscard]] std::vector<std::string> dropped_variables() const;

    /// Where a worker finds one of the build's libraries, and their backends.
    [[nodiscard]] std::string place_of(const fs::path& library) const;
    [[nodiscard]] std::string backend_folder() const;
};

}  // namespace quantgate
