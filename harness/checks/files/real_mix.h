#pragma once

// The types that a preset gives the tensors of a published model, by llama_model_quantize's dry run
// on a file that has the model's true shapes and no weights.

#include "harness/config/catalog.h"
#include "harness/run/case.h"

namespace quantgate {

struct RealMixJob {
    using Answer = Result;
    RealModel model;
    std::string preset;
};

/// The result's detail is the mix with an imatrix, what differs without one, and what differs with
/// a publisher's overrides. Its figures are the three sizes.
Result perform(const RealMixJob& job, Workspace& space);

}  // namespace quantgate
