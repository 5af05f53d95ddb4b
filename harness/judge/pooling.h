#pragma once

// One verdict on a preset whose weights moved, from all the models that were scored with it.

#include "harness/judge/diff.h"

namespace quantgate {

void pool_models(std::vector<JudgedCase>& cases);

/// Why a large loss can be neither shown nor ruled out, and what would decide it. Empty if no case
/// is in such doubt.
std::string doubtful_loss(const std::vector<JudgedCase>& cases);

}  // namespace quantgate
