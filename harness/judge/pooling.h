#pragma once

// One verdict on a preset whose weights moved, from all the models that were scored with it.

#include "harness/judge/evidence.h"

namespace quantgate {

void pool_models(std::vector<JudgedCase>& cases);

/// Judges a case by its further roundings, if both sides have them. `alpha` is its share of the
/// false alarm rate.
void judge_roundings(JudgedCase& judged, double alpha);

}  // namespace quantgate
