#pragma once

// Runs the reference over what a server generated, and scores the server on each token.

#include "harness/checks/models/model_file.h"
#include "harness/checks/served/prompts.h"
#include "model/served_scoring.h"

namespace quantgate {

/// For each exchange, a score for each position that could be followed.
using ExchangeScores = std::vector<std::vector<TokenScore>>;

struct Followed {
    ExchangeScores server;
    /// The same positions, scored exactly. A preset that the build does not offer has none.
    std::vector<ExchangeScores> files;
    /// For each exchange, the reference's chance of its first token, or of ending where it has
    /// none.
    std::vector<double> openings;
    Tally tally;
    int64_t listed = 0;   ///< Tokens that the server spelt or numbered...
    int64_t foreign = 0;  ///< ...and those of them that the reference's vocabulary lacks.
};

struct FollowJob {
    using Answer = Followed;
    InputFile reference;
    std::vector<ModelFile> files;
    Settings settings;  ///< Of those files.
    InputFile exchanges;
    uint64_t scored = 0;  ///< The first so many are tallied, and scored with the files too.
};

Followed perform(const FollowJob& job, Workspace& space);

}  // namespace quantgate
