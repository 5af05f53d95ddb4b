#pragma once

#include "harness/checks/models/model_steps.h"
#include "harness/checks/models/plan.h"

namespace quantgate {

/// Holds each upload's tokenizer and metadata against the source's. What would change results
/// becomes a defect in `prepared`, and the rest a warning.
void audit_uploads(ModelSteps& steps, const ModelInputs& model, const TextToRead& corpus,
                   Prepared& prepared, Run& run);

}  // namespace quantgate
