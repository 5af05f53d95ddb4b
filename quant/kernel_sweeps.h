#pragma once

#include <map>

#include "quant/kernel_call.h"

namespace quantgate {

/// The calls of each kernel case that applies to the type, by "operation/sweep". `header` is the
/// text of the build's ggml.h.
std::map<std::string, std::vector<KernelSpec>> kernel_sweeps(const Type& type,
                                                             std::string_view header,
                                                             bool on_gpu = false);

/// A call of random kind and shape. It leaves out the operands that the sweeps find faults with
/// in released builds, which would end every search at once.
KernelSpec random_spec(Random& random, const Type& type);

}  // namespace quantgate
