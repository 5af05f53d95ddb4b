#pragma once

// Paired comparisons among the cases of one run.

#include "harness/judge/evidence.h"

namespace quantgate {

/// Ranks each model's files, and sets each cell of a grid against the plain setting.
void compare_within(Evidence& evidence);

}  // namespace quantgate
