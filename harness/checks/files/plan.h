#pragma once

// The files suite: llama_model_quantize, on skeletons of models.

#include "harness/checks/case.h"

namespace quantgate {

Plan plan_files(const Capabilities& build, const Selects& selects, const Target& target);

}  // namespace quantgate
