#pragma once

#include "harness/binaries/compile.h"

namespace quantgate {

/// Hashes of all that decides what a job computes from given inputs: quantgate's own code, the code
/// in the worker, the environment variables that this code names, and the CPU.
struct Fingerprints {
    std::string quantizing;  ///< Without the backends, which neither quantize nor tokenize.
    std::string computing;
    std::string of_ggml;  ///< Without libllama.
    std::string own;      ///< Only quantgate and the CPU: what the independent pass depends on.

    /// One of the first two, with the functions of the mapped libraries taken apart.
    struct Parts {
        std::string rest;
        std::vector<uint64_t> functions;  ///< Their digests, in order.
    };
    Parts quantizing_parts;
    Parts computing_parts;
    Parts llama_parts;  ///< Its functions are among those of the other two, but not its rest.
    /// By the library's path as the worker has it, each function's digest by its address.
    std::map<std::string, std::map<uint64_t, uint64_t>> mapped;
};

/// A file of code in a worker.
struct LoadedCode {
    fs::path path;  ///< Empty for the worker itself.
    /// Where ggml's commit id lies in it, which is no part of what it computes.
    uint64_t commit_offset = 0;
    uint64_t commit_size = 0;
};

/// A worker as it ran, with its device started.
struct WorkerProcess {
    WorkerProgram program;
    std::vector<std::string> runner;
    std::map<std::string, std::string> variables;  ///< The user's, which count whoever reads them.
    std::string device;
    std::vector<LoadedCode> code;
    std::vector<std::string> environment;  ///< NAME=VALUE
    bool is_remote = false;                ///< Its code is not known, so no answer is reused.
    /// By the library's path, the functions of which it can tell whether they have run.
    std::map<std::string, std::vector<uint32_t>> watched;
    /// Hashes of what the build says of itself, which jobs read without running that code.
    std::string types;
    std::string features;
    std::string of_llama;
};

/// Whether a native worker of the build could tell which functions have run, to any purpose.
bool is_watchable(const Build& build);

Fingerprints take_fingerprints(const Build& build, const WorkerProcess& worker, const Keeper& keep);

}  // namespace quantgate
