#pragma once

#include "harness/checks/models/score.h"
#include "harness/record/explanation.h"

namespace quantgate {

/// Looks into where a file's change, or else its loss, comes from.
struct ExplainJob {
    using Answer = Explanation;
    ScoreJob scoring;
    TensorRecords tensors;
    TensorRecords tensors_before;
    bool moved = false;  ///< The case is better or worse than a sound baseline's.
};

Explanation perform(const ExplainJob& job, Workspace& space);

}  // namespace quantgate
