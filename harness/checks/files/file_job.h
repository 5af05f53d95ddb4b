#pragma once

// Quantizes a weightless model with llama_model_quantize, and checks all that can be checked
// exactly.

#include "harness/checks/files/weightless.h"
#include "harness/config/mix.h"
#include "harness/run/case.h"

namespace quantgate {

/// What is wrong with a job, so that the build must refuse it.
enum class Flaw {
    none,
    misfit_imatrix,  ///< Its entries have a value too many, as if for another model.
    nan_imatrix,
    weight,      ///< The weightless model's odd weight is not finite, or makes a scale that is not.
    unwritable,  ///< The target's folder does not exist.
};

struct FileJob {
    using Answer = Result;
    WeightlessModel weightless;
    Mix recipe;
    protocol::QuantizeOptions options;
    int source_type = kF16;
    int source_parts = 1;
    Flaw flaw = Flaw::none;
};

/// The result's detail is the mix with an imatrix, and what differs without one.
Result perform(const FileJob& job, Workspace& space);

}  // namespace quantgate
