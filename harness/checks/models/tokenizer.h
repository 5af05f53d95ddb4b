#pragma once

#include "harness/checks/input_file.h"
#include "harness/checks/job.h"
#include "harness/record/result.h"

namespace quantgate {

struct TokenizeJob {
    using Answer = Tokenized;
    InputFile model;
    InputFile text;
};

/// Test strings to tokens and back.
struct RoundTripJob {
    using Answer = Result;
    InputFile model;
};

Tokenized perform(const TokenizeJob& job, Workspace& space);
Result perform(const RoundTripJob& job, Workspace& space);

/// By language.
const Fields& test_prompts();

}  // namespace quantgate
