#pragma once

#include "harness/checks/input_file.h"
#include "harness/record/result.h"
#include "harness/run/job.h"

namespace quantgate {

struct TokenizeJob {
    using Answer = Tokenized;
    InputFile model;
    InputFile text;
    bool parse_special = false;
    LlamaFlags flags;
};

/// Test strings to tokens and back.
struct RoundTripJob {
    using Answer = Result;
    InputFile model;
};

Tokenized perform(const TokenizeJob& job, Workspace& space);
Result perform(const RoundTripJob& job, Workspace& space);

bool has_foreign_token(const Tokenized& text, size_t vocabulary);

/// "BOS 1, EOS 2, EOT -1".
std::string special_tokens(const Tokenized& text);

/// How one tokenization of a text differs from another; empty if it does not.
std::string tokenizer_difference(const Tokenized& own, const Tokenized& expected);

/// By language.
const Fields& test_prompts();

}  // namespace quantgate
