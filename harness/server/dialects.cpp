#include "harness/server/dialects.h"

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "harness/server/http.h"
#include "harness/server/json.h"

namespace quantgate {
namespace {

using nlohmann::json;

/// llama-server, vLLM and LM Studio each read some of these, and ignore the others.
json samplers_off(const Ask& ask) {
    return {{"top_k", ask.greedy ? 1 : 0},
            {"min_p", 0},
            {"typical_p", 1},
            {"top_n_sigma", -1},
            {"repeat_penalty", 1},
            {"repetition_penalty", 1},
            {"dry_multiplier", 0},
            {"xtc_probability", 0},
            {"mirostat", 0},
            {"dynatemp_range", 0},
            {"adaptive_target", -1},
            {"backend_sampling", false},
            {"return_tokens_as_token_ids", true}};
}

Candidate candidate(const std::string& token, const json& logprob) {
    constexpr std::string_view kId = "token_id:";
    // A probability of 0 is written as null, or as some huge negative number.
    const double value = logprob.is_null() ? -HUGE_VAL : logprob.get<double>();
    if (value > 1e-3) {
        throw ServerTrouble("the server gives a log-probability of {:.3g}, which is above 0",
                            value);
    }
    const bool is_id = token.starts_with(kId) && token.size() < kId.size() + 10;
    return {is_id ? std::atoi(&token[kId.size()]) : -1, is_id ? "" : token, value};
}

Candidate candidate(const json& entry) {
    Candidate read = candidate(entry.at("token").get<std::string>(), entry.at("logprob"));
    if (read.id < 0 && member(entry, "/bytes").is_array()) {
        const auto bytes = entry.at("bytes").get<std::vector<uint8_t>>();
        read.piece.assign(bytes.begin(), bytes.end());
    }
    read.id = std::max(read.id, count_at(entry, "/id"));
    return read;
}

/// The older completions have three lists side by side, and the others a list of entries.
std::vector<Draw> draws_in(const json& logprobs) {
    std::vector<Draw> draws;
    const json& tokens = member(logprobs, "/tokens");
    for (size_t i = 0; i < tokens.size(); ++i) {
        Draw& draw = draws.emplace_back(
            Draw{candidate(tokens.at(i).get<std::string>(), logprobs.at("token_logprobs").at(i))});
        const json& tops = member(logprobs, "/top_logprobs");
        for (const auto& entry : (tops.is_null() ? tops : tops.at(i)).items()) {
            draw.top.push_back(candidate(entry.key(), entry.value()));
        }
    }
    for (const json& entry : logprobs.is_array() ? logprobs : member(logprobs, "/content")) {
        Draw& draw = draws.emplace_back(Draw{candidate(entry)});
        for (const json& other : member(entry, "/top_logprobs")) {
            draw.top.push_back(candidate(other));
        }
    }
    for (Draw& draw : draws) {
        std::ranges::stable_sort(draw.top, std::greater(), &Candidate::logprob);
        double total = 0;
        std::ranges::for_each(draw.top,
                              [&](const Candidate& one) { total += std::exp(one.logprob); });
        if (total > 1.02 || (total == 0 && !draw.top.empty())) {
            throw ServerTrouble("the server gives probabilities that add up to {:.3g}", total);
        }
    }
    return draws;
}

Completion completion_in(Route route, const json& reply) {
    if (route == Route::llama_server) {
        return {reply.at("content"), reply.value("tokens", std::vector<Token>()),
                draws_in(member(reply, "/completion_probabilities")),
                count_at(reply, "/tokens_evaluated"), count_at(reply, "/tokens_predicted")};
    }
    if (route == Route::ollama) {
        return {reply.at("response"),
                {},
                draws_in(member(reply, "/logprobs")),
                count_at(reply, "/prompt_eval_count"),
                count_at(reply, "/eval_count")};
    }
    const json& choice = reply.at("choices").at(0);
    return {route == Route::chat ? text_at(choice.at("message"), "/content")
                                 : choice.at("text").get<std::string>(),
            {},
            draws_in(member(choice, "/logprobs")),
            count_at(reply, "/usage/prompt_tokens"),
            count_at(reply, "/usage/completion_tokens"),
            !(text_at(choice, "/message/reasoning_content") + text_at(choice, "/message/reasoning"))
                 .empty()};
}

}  // namespace

const char* path_of(Route route) {
    constexpr std::array kPaths = {"/completion", "/api/generate", "/completions",
                                   "/chat/completions"};
    return kPaths.at(static_cast<size_t>(route));
}

std::string request_body(const Dialect& dialect, const std::string& model, const Ask& ask) {
    json body = {{"temperature", ask.greedy ? 0 : 1},
                 {"top_p", 1},
                 {"presence_penalty", 0},
                 {"frequency_penalty", 0},
                 {"seed", ask.seed}};
    if (!dialect.strict) {
        body.update(samplers_off(ask));
    }
    switch (dialect.route) {
        case Route::llama_server:
            body.update(
                {{"n_predict", ask.tokens}, {"n_probs", dialect.top}, {"return_tokens", true}});
            break;
        case Route::ollama:
            body["num_predict"] = ask.tokens;
            body = {{"options", body},
                    {"raw", true},
                    {"logprobs", dialect.top > 0},
                    {"top_logprobs", dialect.top}};
            break;
        case Route::completions:
            body["max_tokens"] = ask.tokens;
            body.update(dialect.top > 0 ? json{{"logprobs", dialect.top}} : json::object());
            break;
        case Route::chat:
            body.update({{"max_tokens", ask.tokens}, {"messages", json::parse(ask.messages)}});
            body.update(dialect.top > 0 ? json{{"logprobs", true}, {"top_logprobs", dialect.top}}
                                        : json::object());
            if (!dialect.strict) {  // as the reference's template is rendered
                body["chat_template_kwargs"]["enable_thinking"] = true;
            }
    }
    body["stream"] = false;
    body.update(dialect.route == Route::chat ? json::object() : json{{"prompt", ask.text}});
    body.update(model.empty() ? json::object() : json{{"model", model}});
    return body.dump(-1, ' ', false, json::error_handler_t::replace);
}

Completion read_completion(Route route, const std::string& body) try {
    Completion completion = completion_in(route, parse_reply(body));
    completion.prompt_tokens = completion.prompt_tokens > 0 ? completion.prompt_tokens : -1;
    return completion;
} catch (const json::exception&) {
    throw quoting(
        fmt::format("the server's reply to {} is no completion", path_of(route)),
        body.empty() ? "it is empty" : fmt::format("{:.120}", one_line(body.substr(0, 200))));
}

}  // namespace quantgate
