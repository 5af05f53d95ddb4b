#pragma once

#include "harness/checks/input_file.h"
#include "harness/run/job.h"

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

Tokenized perform(const ChatTokensJob& job, Workspace& space);

}  // namespace quantgate
