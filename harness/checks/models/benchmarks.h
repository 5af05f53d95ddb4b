#pragma once

// HellaSwag and Winogrande, scored as llama-perplexity scores them.

#include "harness/checks/models/model_file.h"
#include "harness/record/run.h"
#include "model/questions.h"

namespace quantgate {

struct BenchmarkJob {
    using Answer = Result;
    ModelFile file;
    Settings settings;  ///< The context is that of the longest task.
    std::vector<Question> questions;
};

Result perform(const BenchmarkJob& job, Workspace& space);

/// Gives each such result of the run its flips against the reference's answers.
void count_flips(Run& run);

}  // namespace quantgate
