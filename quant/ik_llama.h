#pragma once

// ik_llama.cpp claims to support every operation and shape, and its kernels abort or give wrong
// values outside what its models use. So it is asked only for that.

#include "quant/operations/operation.h"

namespace quantgate::ik_llama {

/// The nearest call that one of its models could make, if there is one.
std::optional<KernelSpec> fit(KernelSpec spec, const Type& type);

Arithmetic arithmetic_for(const KernelSpec& spec);

}  // namespace quantgate::ik_llama
