#pragma once

// What a GPU is asked, where that differs from what a CPU is.

#include <map>

#include "quant/kernel_call.h"

namespace quantgate::gpu {

/// CUDA claims to support a soft cap at every size of head, and has kernels for those of the
/// models that use one. So such a call gets their heads.
KernelSpec fit(KernelSpec spec, const Type& type);

/// Half precision excuses much in a long sum. So each operation that sums gets a further sweep,
/// with the shapes of all its exact ones and with sparse operands.
void add_sparse_sweeps(std::map<std::string, std::vector<KernelSpec>>& sweeps);

}  // namespace quantgate::gpu
