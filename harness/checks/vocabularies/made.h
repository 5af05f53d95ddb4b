#pragma once

// Vocabularies that are made from the test texts, for each kind of tokenizer and pre-tokenizer.

#include "harness/record/result.h"
#include "harness/run/job.h"

namespace quantgate {

struct MadeVocabularyJob {
    using Answer = Result;
    std::string kind;  ///< A value of tokenizer.ggml.model.
};

std::vector<std::string> made_vocabularies();
Result perform(const MadeVocabularyJob& job, Workspace& space);

/// Strings of the things that tokenizers tell apart, and of the vocabulary's special tokens.
std::vector<std::string> mixed_texts(const std::vector<std::string>& special);

}  // namespace quantgate
