#pragma once

// What a change to a quantizer did to a model's weights, apart from any text.

#include "harness/judge/paired.h"
#include "harness/record/result.h"

namespace quantgate {

struct Requantization {
    /// From 0, where no weight moved, to 1, where the new rounding is unrelated to the old.
    double redrawn = 0;
    /// Of the RMSE of the tensors that kept their types, as a fraction. Each tensor counts as one
    /// sample. Unset if none of them moved, or no errors were measured.
    std::optional<Change> error;
};

/// Nothing if the two have the same tensors.
std::optional<Requantization> requantization(const Result& before, const Result& after,
                                             double alpha);

}  // namespace quantgate
