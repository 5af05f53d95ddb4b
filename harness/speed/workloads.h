#pragma once

#include "harness/run/measurement.h"

namespace quantgate {

/// What to time for the selected types and presets. Each task returns its rate as a number: weights
/// a second for "speed/TYPE/quantize", multiplications for "matvec" and "matmul", and tokens for
/// "speed/MODEL/PRESET/prompt" and "generation". It returns nothing if the device cannot do it.
std::vector<Case> plan_speed(Measurement& measurement);

}  // namespace quantgate
