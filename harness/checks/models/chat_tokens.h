#pragma once

#include "harness/checks/input_file.h"
#include "harness/run/job.h"
#include "harness/worker/llama.h"

namespace quantgate {

/// Gives each conversation a chunk of its own, as `Chunks::find_answers` reads them. A longer one
/// is cut, and one whose chunk would hold no answer is left out.
struct ChatTokensJob {
    using Answer = Tokenized;
    InputFile model;
    InputFile conversations;
    int context = 0;
    LlamaFlags flags;
};

/// By the last vocabulary. A template may write BOS itself, and llama.cpp's server then adds none.
std::vector<Token> served_tokens(Llama& llama, std::string_view text, size_t vocabulary);

Tokenized perform(const ChatTokensJob& job, Workspace& space);

}  // namespace quantgate
