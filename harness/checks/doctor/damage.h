#pragma once

#include "harness/run/capabilities.h"
#include "model/forward/forward.h"

namespace quantgate {

/// What no trained model has in its weights, a line for each tensor.
std::vector<std::string> damaged_tensors(const Gguf& file, const WeightReader& reader,
                                         const Capabilities& build);

}  // namespace quantgate
