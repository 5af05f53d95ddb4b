// Judges two sound results of one case whose hashes differ.
#pragma once

#include "harness/judge/evidence.h"
#include "harness/judge/paired.h"

namespace quantgate {

/// The chance that a whole gate fails on a harmless change is held below this.
constexpr double kFalseAlarmRate = 0.01;

/// `alpha` is this case's share of kFalseAlarmRate. `first_round` is the protocol's chunk count.
Judgement judge_model(const Result& before, const Result& after, double alpha, size_t first_round);

/// "; type changed: ...; bytes changed: ...", for the end of such a judgement's detail.
std::string tensor_changes(const Result& before, const Result& after);

Judgement judge_quantizer(const Result& before, const Result& after);

/// A mix is a decision, with no noise in it, so any other fails until it is accepted.
Judgement judge_file(const Result& before, const Result& after);
/// "ffn_down from q6_K to q4_K" for each such change between two files, in whichever layers.
std::vector<std::string> retyped_tensors(const Result& before, const Result& after);

/// The same seeded model must give the same logits, but for rounding.
Judgement judge_graph(const Result& before, const Result& after);

/// What worked must still work, and give the same but for rounding.
Judgement judge_uses(const Result& before, const Result& after);

/// Any other key or tensor fails until it is expected.
Judgement judge_tool(const Result& before, const Result& after);

Judgement judge_likeness(const Result& before, const Result& after, double alpha);

/// Holds each path to what rounding cost the baseline's.
Judgement judge_paths(const Result& before, const Result& after);

/// Any file gets better by getting larger, so growth past the margin overrules the judgement.
Judgement with_size(const Result& before, const Result& after, Judgement judgement);

/// By KLD where both have it, or else by perplexity; paired where both have chunks.
Judgement judge_figures(const Result& before, const Result& after, double alpha);

Judgement judge_answers(const Result& before, const Result& after, double alpha);

/// A timing carries its own ratio, as only interleaved ones can be compared.
Judgement judge_speed(const Result& result);

/// How far above its estimate a change may lie, over so many paired chunks or none. This guards
/// against one false pass, and so needs none of the widening that keeps a whole gate from a false
/// alarm.
double reach_of(double error, double chunks, double confidence = 0.99);

/// The most that mean KLD may have risen, as a fraction of `level`. It is 0 within ten times
/// `floor`, as rounding alone moves an unquantized model's so far.
double worst_rise(const Change& change, double chunks, double level, double floor);

/// Whether the side before has fewer chunks than the case may take.
bool lacks_chunks(const Result& before, const Result& after);

}  // namespace quantgate
