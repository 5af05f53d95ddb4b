#pragma once

// Scores a file on the corpus, against the reference.

#include "harness/checks/models/reference.h"

namespace quantgate {

struct ScoreJob {
    using Answer = Result;
    ModelFile file;
    std::string preset;  ///< What the file is named for; empty for a custom mix.
    ScoredText text;
    Reference reference;
    Settings settings;
    ChunkRange range;
    int budget = 0;                  ///< The most chunks that the case may take in all.
    std::optional<double> most_kld;  ///< More is a fault, whatever the baseline has.
};

ChunkRecord record_of(std::span<const TokenScore> scores);

Fault disagreement(double kld, double bound);

Result perform(const ScoreJob& job, Workspace& space);

}  // namespace quantgate
