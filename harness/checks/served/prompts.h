#pragma once

// What a server is asked, with the tokens that the reference makes of it.

#include "harness/checks/models/model_steps.h"
#include "harness/server/dialects.h"

namespace quantgate {

struct Exchange {
    Ask ask;
    bool chat = false;
    std::string rendered;  ///< The text that the model should be given.
    std::vector<Token> tokens;
    Completion completion;
    std::string name = "a prompt";  ///< For reports, which quote none of the user's text.
};

/// The tokens that the server generates for each prompt that is scored.
constexpr int kReplyTokens = 64;

class ServerPrompts {
  public:
    /// Both must outlive this.
    ServerPrompts(ModelSteps& steps, const ModelInputs& model);

    /// Passages of the corpus, or the openings of its conversations.
    std::vector<Exchange> scored(bool chat);

    /// Short texts that tell tokenizers apart. The first is the plainest, and the second Chinese.
    std::vector<Exchange> probes(bool chat);

    /// Conversations that tell chat templates apart. Those that the reference refuses are left out.
    std::vector<Exchange> conversations();

    /// One of nearly so many tokens.
    Exchange of_length(int tokens, bool chat);

  private:
    [[nodiscard]] std::string passage(size_t first, size_t tokens) const;
    [[nodiscard]] Exchange asking(const std::string& text, bool chat) const;
    std::vector<Exchange> tokenized(std::vector<Exchange> exchanges);

    ModelSteps& steps_;
    const ModelInputs& model_;
    std::vector<std::string> pieces_;  ///< The start of a plain text, token by token.
};

}  // namespace quantgate
