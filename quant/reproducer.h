#pragma once

#include "quant/inputs.h"
#include "quant/kernel_reference.h"

namespace quantgate {

/// C definitions of a faulty call's data. Followed by reproducer/quantizer.c or kernel.c, they
/// make a program that needs only ggml and fails while the fault is there.
std::string reproducer_data(const Type& type, const QuantizerInput& input);
std::string reproducer_data(const KernelCall& call, const Expectation& expected,
                            const std::string& device);

}  // namespace quantgate
