#pragma once

// Conversations, as a model's own chat template writes them.

#include "model/gguf.h"

namespace quantgate {

inline const std::string kChatTemplate = "tokenizer.chat_template";

struct Conversation {
    std::string text;
    std::vector<std::pair<uint64_t, uint64_t>> answers;  ///< The assistant's, as ranges of bytes.
    int lost_calls = 0;   ///< Turns with tool calls that the template does not write.
    std::string opening;  ///< The messages before its first answer, as JSON.
    std::string prompt;   ///< The text before its last.
};

/// `lines` has a conversation on each. `file` is for messages.
std::vector<Conversation> render_chats(std::string_view lines, const Gguf& model,
                                       const std::string& file);

/// What a server gives the model today for each of these lists of messages, with thinking on.
std::vector<std::string> render_prompts(const std::vector<std::string>& messages,
                                        const Gguf& model);

/// How the file's template treats some plain conversations otherwise; empty if it does not.
std::string template_difference(const Gguf& reference, const Gguf& file);

}  // namespace quantgate
