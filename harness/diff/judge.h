// Judges two sound results of one case whose hashes differ.
#pragma once

#include "harness/diff/diff.h"
#include "harness/stats/paired.h"

namespace quantgate {

/// The chance that a whole gate fails on a harmless change is held below this.
constexpr double kFalseAlarmRate = 0.01;

/// `chance` is this case's share of kFalseAlarmRate. `first_look` is the protocol's chunk count.
Judgement judge_model(const Result& before, const Result& after, double chance, size_t first_look);

Judgement judge_quantizer(const Result& before, const Result& after);

/// By KLD where both have it, or else by perplexity; paired where both have chunks.
Judgement judge_figures(const Result& before, const Result& after, double chance);

Judgement judge_answers(const Result& before, const Result& after, double chance);

/// A timing carries its own ratio, as only interleaved ones can be compared.
Judgement judge_speed(const Result& result);

/// Adds a change's five figures to the metrics, under its name.
void record(Metrics& metrics, const std::string& name, const Change& change);

}  // namespace quantgate
