#pragma once

// Asks a server all that it is judged on.

#include "harness/checks/served/prompts.h"
#include "harness/server/server.h"

namespace quantgate {

struct Interview {
    Dialect dialect;
    std::vector<Exchange> scored;
    std::vector<Exchange> probes;  ///< By the same route.
    /// Those probes again with other seeds, where the choices should be greedy.
    std::vector<Exchange> repeats;
    std::vector<Exchange> chats;
    /// What llama-server makes of the probes and the chats before it generates.
    std::vector<std::optional<std::vector<Token>>> probe_tokens;
    std::vector<std::optional<std::string>> chat_prompts;
    std::optional<Exchange> longest;
    int context = -1;  ///< The server's, if it tells.
    /// Why it was cut short. Only `scored` is then filled, with the replies that had come.
    std::string trouble;
};

struct InterviewOptions {
    std::string url;
    int in_flight = 0;
    bool tries_context = true;
};

/// Throws ServerTrouble if the server gives too little to score.
Interview interview(Server& server, ServerPrompts& prompts, const ModelInputs& model,
                    const TestedBuild& build, const InterviewOptions& options);

}  // namespace quantgate
