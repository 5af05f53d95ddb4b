#pragma once

// Cases that need no baseline: one model must give one answer, however it is run.

#include "harness/checks/models/model_file.h"

namespace quantgate {

/// The same tokens through each of the build's execution paths.
struct PathsJob {
    using Answer = Result;
    ModelFile file;
    ScoredText text;
    double most_kld = 0;
    bool flash_attention = false;  ///< On all paths but one.
};

/// Greedy generation from English, Chinese and emoji prompts.
struct GenerationJob {
    using Answer = Result;
    ModelFile file;
    bool flash_attention = false;
};

Result perform(const PathsJob& job, Workspace& space);
Result perform(const GenerationJob& job, Workspace& space);

}  // namespace quantgate
