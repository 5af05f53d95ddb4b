#pragma once

#include "quant/kernel_call.h"

namespace quantgate {

/// The precision in which a device is entitled to multiply and add.
enum class Arithmetic { single, half };

struct Expectation {
    std::vector<double> values;
    std::vector<double> tolerances;  ///< The largest error that rounding can explain.
};

/// The result in double precision, from the operands' original bytes.
Expectation expect(Ggml& ggml, const KernelCall& call, Arithmetic arithmetic);

}  // namespace quantgate
