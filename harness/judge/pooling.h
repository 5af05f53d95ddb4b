#pragma once

// One verdict on a preset whose weights moved, from all the models that were scored with it.

#include "harness/judge/evidence.h"

namespace quantgate {

void pool_models(std::vector<JudgedCase>& cases);

}  // namespace quantgate
