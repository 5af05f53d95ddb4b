#pragma once

#include "harness/checks/models/plan.h"
#include "harness/run/model_steps.h"

namespace quantgate {

/// Holds each upload's tokenizer and metadata against the source's. What would change results
/// becomes a defect in `prepared`, and the rest a warning.
void audit_uploads(ModelSteps& steps, const ModelInputs& model, const TextToRead& corpus,
                   Prepared& prepared, Run& run);

}  // namespace quantgate
