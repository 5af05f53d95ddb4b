#pragma once

#include "quant/kernel_call.h"

namespace quantgate {

/// The numbers of the costliest calls of a sweep, without which it fits an emulator's budget. The
/// cheapest call is never among them.
/// `pace` is the device's speed as a multiple of qemu's.
std::vector<int64_t> beyond_emulation(const std::vector<KernelSpec>& calls, const Type& type,
                                      double pace = 1);

}  // namespace quantgate
