#pragma once

// Quantizes a skeleton with llama_model_quantize, and checks all that can be checked exactly.

#include "harness/checks/case.h"
#include "harness/checks/files/skeletons.h"
#include "harness/config/mix.h"

namespace quantgate {

struct FileJob {
    using Answer = Result;
    Skeleton skeleton;
    Mix recipe;
    protocol::QuantizeOptions options;
    int source_type = kF16;
    int source_parts = 1;
    bool misfit_imatrix = false;  ///< Its entries have a value too many, as if for another model.
    bool unwritable = false;      ///< The target's folder does not exist, which must be reported.
};

/// The result's detail is the mix with an imatrix, and what differs without one.
Result perform(const FileJob& job, Workspace& space);

}  // namespace quantgate
