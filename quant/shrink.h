#pragma once

#include <functional>

#include "quant/inputs.h"
#include "quant/kernel_call.h"

namespace quantgate {

/// A smaller and plainer input on which `fails` still holds: fewer rows, fewer blocks, no
/// importance, more zeros.
QuantizerInput shrink(QuantizerInput input, const Type& type,
                      const std::function<bool(const QuantizerInput&)>& fails);

/// A call on which `fails` still holds, with each size brought down as far as it goes.
KernelSpec shrink(KernelSpec spec, const std::function<bool(const KernelSpec&)>& fails);

}  // namespace quantgate
