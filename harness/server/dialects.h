#pragma once

// The ways in which servers are asked for text, and what they answer.

#include <string>
#include <vector>

#include "model/llama_api.h"

namespace quantgate {

enum class Route { llama_server, ollama, completions, chat };

struct Dialect {
    Route route = Route::completions;
    int top = 0;  ///< How many of the likeliest tokens to ask for.
    /// Only OpenAI's own fields are sent, which cannot switch every sampler off.
    bool strict = false;

    /// The server gives no log-probabilities, and so is judged by its greedy choices.
    [[nodiscard]] bool by_choices() const { return top == 0; }
};

/// Below the server's root, or for OpenAI's routes below "/v1".
const char* path_of(Route route);

struct Ask {
    std::string text;
    std::string messages;  ///< As JSON. The chat route takes these instead.
    int tokens = 0;
    bool greedy = false;  ///< Otherwise tokens are drawn at a temperature of 1.
    int seed = 0;
};

struct Candidate {
    Token id = -1;      ///< Negative if the server gives only the bytes.
    std::string piece;  ///< Empty if it gives only the id, or hides the token.
    double logprob = 0;
};

/// One generated token, and the likeliest ones in its place, best first.
struct Draw {
    Candidate drawn;
    std::vector<Candidate> top;
};

struct Completion {
    std::string text;
    std::vector<Token> tokens;  ///< Only llama-server's own route gives them.
    std::vector<Draw> draws;
    int prompt_tokens = -1;  ///< These two are negative if the server does not count.
    int generated = -1;
    bool reasoned = false;  ///< Some of what was generated is not in `text`.
};

std::string request_body(const Dialect& dialect, const std::string& model, const Ask& ask);

/// Throws ServerTrouble if it is no such reply.
Completion read_completion(Route route, const std::string& body);

}  // namespace quantgate
