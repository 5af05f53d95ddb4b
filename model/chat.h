#pragma once

// Conversations, as a model's own chat template writes them.

#include "model/gguf.h"

namespace quantgate {

inline const std::string kChatTemplate = "tokenizer.chat_template";

struct Conversation {
    std::string text;
    std::vector<std::pair<uint64_t, uint64_t>> answers;  ///< The assistant's, as ranges of bytes.
    int lost_calls = 0;  ///< Turns with tool calls that the template does not write.
};

/// `lines` has a conversation on each. `file` is for messages.
std::vector<Conversation> render_chats(std::string_view lines, const Gguf& model,
                                       const std::string& file);

/// How the file's template treats some plain conversations otherwise; empty if it does not.
std::string template_difference(const Gguf& reference, const Gguf& file);

}  // namespace quantgate
