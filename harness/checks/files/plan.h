#pragma once

// The files suite: llama_model_quantize, on weightless models of models.

#include "harness/run/case.h"

namespace quantgate {

Plan plan_files(const Capabilities& build, const Selects& selects, const Target& target);

}  // namespace quantgate
