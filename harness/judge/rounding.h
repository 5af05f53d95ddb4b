#pragma once

// What a change to a quantizer did to a model's weights, apart from any text.

#include "harness/record/result.h"

namespace quantgate {

struct Requantization {
    /// From 0, where no weight moved, to 1, where the new rounding is unrelated to the old.
    double redrawn = 0;
    /// The change of the RMSE of the tensors that kept their types, as a fraction. Over so many
    /// weights it has next to no noise. Unset if none of them moved, or no errors were measured.
    std::optional<double> error;
};

/// Which tensors of a file have other bytes.
struct Rewriting {
    bool retyped = false;  ///< Some have another type.
    std::string type;      ///< That of most of the others; empty if there are none.
    double share = 0;      ///< Of all the file's tensors, those that changed.
};

Rewriting rewriting(const Result& before, const Result& after);

/// Nothing if the two have the same tensors.
std::optional<Requantization> requantization(const Result& before, const Result& after);

}  // namespace quantgate
