#pragma once

#include "harness/checks/models/model_steps.h"
#include "harness/checks/models/plan.h"

namespace quantgate {

/// Tokenizes the model's corpus and cuts it into chunks, which go into `prepared` and the run's
/// protocol. Returns the text that was read: of a long corpus, only as much as the chunks need.
TextToRead set_up_corpus(ModelSteps& steps, const ModelInputs& model, const Run* baseline,
                         Prepared& prepared, Run& run);

}  // namespace quantgate
