#pragma once

// A product with the identity matrix gives back the activations as the backend rounded them.

#include "harness/run/case.h"

namespace quantgate {

struct ActivationsJob {
    using Answer = Result;
    Type type;  ///< Of the weights, which decides that of the activations.
};

/// One type for each format of activations, and those with repacked kernels of their own. Each can
/// hold a 0 beside a 1. A GPU takes a type's offset from sums that it has not rounded.
bool shows_activations(const Type& type, bool on_cpu);

Result perform(const ActivationsJob& job, Workspace& space);

}  // namespace quantgate
