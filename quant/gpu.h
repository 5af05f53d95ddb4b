#pragma once

// What a GPU is asked, where that differs from what a CPU is.

#include <map>

#include "quant/kernel_call.h"

namespace quantgate::gpu {

/// Whether the device runs the kernels of ggml-cuda, which AMD's and Moore Threads' share.
bool is_cuda(std::string_view device);

/// CUDA claims to support some calls that it has no kernel for. Gives the nearest one that it has a
/// kernel for, if there is one.
std::optional<KernelSpec> fit_cuda(KernelSpec spec, const Type& type);

/// One token for experts with any number of rows. CUDA has a race there, which other calls avoid.
std::vector<KernelSpec> ragged_experts();

/// Half precision excuses much in a long sum. So each operation that sums gets further calls,
/// with the shapes of all its exact ones and with sparse operands, at the end of the named sweep.
/// With `repacked`, only the matmul of repacked weights gets them.
void add_sparse_sweeps(std::map<std::string, std::vector<KernelSpec>>& sweeps,
                       const std::string& sweep, bool repacked = false);

}  // namespace quantgate::gpu
