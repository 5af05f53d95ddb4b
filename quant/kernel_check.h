#pragma once

#include <optional>

#include "base/fault.h"
#include "quant/operations/operation.h"

namespace quantgate {

struct KernelFigures {
    bool supported = true;
    std::vector<Fault> faults;  ///< The first of each cause.
    std::vector<char> result;
    double tolerance_used = 0;  ///< The largest error, as a fraction of its tolerance.
};

constexpr const char* kNonFinite = "non-finite value";

/// The cause of a fault that shows only where the operands are fenced.
constexpr const char* kOverread = "overread";

/// Runs one call twice, under different heap fills and the second time with fenced operands, and
/// holds it against the reference.
KernelFigures check_kernel(Ggml& ggml, const KernelCall& call, Arithmetic arithmetic);

}  // namespace quantgate
