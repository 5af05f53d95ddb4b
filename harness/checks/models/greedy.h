#pragma once

#include "harness/checks/models/likeness.h"

namespace quantgate {

/// Greedy text, token by token. A prompt is the start of a chunk, or a conversation up to its last
/// answer.
struct GreedyJob {
    using Answer = Result;
    Pairing pair;
    ScoredText text;
    int prompts = 0;
};

Result perform(const GreedyJob& job, Workspace& space);

}  // namespace quantgate
