#pragma once

// One rounding of a small model's weights moves its KLD by chance, however much text is scored.
// With its units in another order the model computes the same, but its blocks hold other weights,
// and are rounded anew. The mean over many such orders has lost that luck.
//
// A small model also minds far more than a large one if all its weights shrink a little, as those
// of a least-squares fit do. So each row's errors get a random sign. What is left weighs each error
// by the model's sensitivity to it.

#include "harness/checks/models/score.h"

namespace quantgate {

/// Whether its units can be put in another order: it is a dense llama in one file of floats.
bool can_be_shuffled(const Gguf& model);

/// Answers with one entry in its `control.roundings`.
struct RoundingJob {
    using Answer = Result;
    ScoreJob scoring;
    int number = 0;  ///< It chooses the order, and the chunks among those of the range.
};

/// So many chunks are scored with each rounding.
constexpr int kChunksOfARounding = 16;

Result perform(const RoundingJob& job, Workspace& space);

}  // namespace quantgate
