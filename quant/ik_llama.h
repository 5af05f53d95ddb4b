#pragma once

// ik_llama.cpp claims to support every operation and shape, and its kernels abort or give wrong
// values outside what its models use. So it is asked only for that.

#include "quant/operations/operation.h"

namespace quantgate::ik_llama {

/// The nearest call that one of its models could make, if there is one.
std::optional<KernelSpec> fit(KernelSpec spec, const Type& type);

Arithmetic arithmetic_for(const KernelSpec& spec);

/// It still writes the presets that llama.cpp once had for Arm, and nothing can read their weights.
bool lacks_decoder(const std::string& preset);
constexpr const char* kNoDecoder = "ik_llama.cpp has no decoder for this preset's type";

/// Why it cannot run a model of that preset and width, or null.
const char* why_not_run(const std::string& preset, std::optional<double> width);

}  // namespace quantgate::ik_llama
