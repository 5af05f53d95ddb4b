#pragma once

#include "harness/checks/models/inputs.h"

namespace quantgate {

/// Adds the model once for each corpus that is scored apart. Only the first has the tasks.
void add_corpora(const ModelInputs& common, const Capabilities& build,
                 std::vector<ModelInputs>& models, std::vector<std::string>& warnings);

}  // namespace quantgate
