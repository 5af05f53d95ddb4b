// Judges two sound results of one case whose hashes differ.
#pragma once

#include "harness/diff/diff.h"

namespace quantgate {

/// The chance that a whole gate fails on a harmless change is held below this.
constexpr double kFalseAlarmRate = 0.01;

/// `chance` is this case's share of kFalseAlarmRate. `first_look` is the protocol's chunk count.
Judgement judge_model(const Result& before, const Result& after, double chance, size_t first_look);

Judgement judge_quantizer(const Result& before, const Result& after);

}  // namespace quantgate
