#pragma once

#include "harness/worker/worker.h"

namespace quantgate {

/// Hashes of all that decides what a worker computes from given inputs: the code in its process,
/// the environment variables that this code names, and the CPU.
struct Fingerprints {
    std::string quantizing;  ///< Without the backends, which neither quantize nor tokenize.
    std::string computing;
    std::string own;  ///< Only quantgate and the CPU: what the independent pass depends on.
};

/// Starts the worker's device.
Fingerprints take_fingerprints(Worker& worker);

}  // namespace quantgate
