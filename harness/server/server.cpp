#include "harness/server/server.h"

#include <algorithm>
#include <chrono>
#include <future>
#include <mutex>
#include <regex>
#include <thread>

#include "base/interrupt.h"
#include "base/text.h"
#include "harness/server/json.h"

namespace quantgate {
namespace {

constexpr const char* kKeyVariable = "QUANTGATE_API_KEY";
constexpr int kAttempts = 4;

/// llama-server fails on what it generated itself, if that is no UTF-8 or not in its chat's format.
struct Unparsed : ServerTrouble {
    using ServerTrouble::ServerTrouble;
};

double seconds_now() {
    return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch())
        .count();
}

template <typename Trouble = ServerTrouble>
Trouble trouble_in(const HttpReply& reply, const std::string& what) {
    const nlohmann::json error = parse_reply(reply.body);
    std::string words;
    for (const char* path : {"/error/message", "/error", "/message", "/detail"}) {
        words = words.empty() ? fmt::format("{:.300}", one_line(text_at(error, path))) : words;
    }
    return quoting<Trouble>(fmt::format("the server {}, with status {}", what, reply.status),
                            words);
}

[[noreturn]] void give_up(const HttpReply& reply, double patience) {
    if (reply.stalled) {
        throw ServerTrouble("the server stalled: no reply came in {:.0f} s, twice. If it is only "
                            "slow, raise --timeout",
                            patience);
    }
    if (reply.status == 0) {
        throw ServerTrouble("the server does not answer: {}", reply.trouble);
    }
    if (reply.status == 401 || reply.status == 403) {
        throw trouble_in(reply, fmt::format("wants another key in ${}", kKeyVariable));
    }
    if (reply.status / 100 == 3) {
        throw ServerTrouble("the server answers with a redirect, which is not followed; give the "
                            "final URL");
    }
    if ((reply.status / 100 != 4 || reply.status == 429) && reply.status != 501) {
        throw trouble_in(reply, "keeps failing");
    }
    auto refusal = trouble_in<Refusal>(reply, "refuses the request");
    refusal.status = reply.status;
    refusal.context = count_at(parse_reply(reply.body), "/error/n_ctx");
    const std::regex of_length(
        "context[ _-](len|size|window|limit)|too (long|large)|max\\w*[ _](\\w+[ _])?(len|tokens)",
        std::regex::icase);
    refusal.is_for_length = refusal.context > 0 || std::regex_search(refusal.what(), of_length);
    throw Refusal(refusal);
}

std::string without_folders(const std::string& name) {
    return one_line(name.substr(name.find_last_of("/\\") + 1).substr(0, 200));
}

}  // namespace

Server::Server(const std::string& url, std::string model, unsigned timeout)
    : model_(std::move(model)), timeout_(timeout) {
    const std::regex form(
        R"((https?://)?([^/@?#\s:][^@?#\s]*?)(/v\d\w*)?((/chat)?/completions)?/*)",
        std::regex::icase);
    std::smatch parts;
    if (url.size() > 2000 || !std::regex_match(url, parts, form) || contains(parts.str(2), "://")) {
        throw Error("--server takes a URL such as http://localhost:8080, with no password or "
                    "query. A key goes in ${}",
                    kKeyVariable);
    }
    const std::string root = (parts[1].matched ? parts.str(1) : "http://") + parts.str(2);
    const bool openai_only = parts[3].matched || parts[4].matched;
    root_ = openai_only ? "" : root;
    openai_ = root + (openai_only ? parts.str(3) : "/v1");
    if (parts[4].matched) {
        only_ = parts[5].matched ? Route::chat : Route::completions;
    }
    const char* key = std::getenv(kKeyVariable);
    key_ = trim(key != nullptr ? key : "");
    if (key_ != one_line(key_)) {
        throw Error("${} holds a control character", kKeyVariable);
    }
    meet();
}

void Server::meet() {
    const auto listed = parse_reply(only_ && !model_.empty() ? "" : look_up(openai_ + "/models"));
    std::vector<std::string> names;
    for (const nlohmann::json& entry : member(listed, "/data")) {
        names.push_back(one_line(text_at(entry, "/id")));
        if (model_.empty() || model_ == names.back()) {
            facts_.context = count_at(entry, "/max_model_len");
            facts_.program = text_at(entry, "/owned_by") == "vllm" ? "vLLM" : "";
        }
    }
    if (model_.empty() && names.size() > 1) {
        throw Error("the server has several models, so name one with -m: {:.1000}",
                    first_few(names, 10));
    }
    model_ = model_.empty() && !names.empty() ? names.front() : model_;
    facts_.model = without_folders(names.size() == 1 ? names.front() : model_);
    if (root_.empty()) {
        return;
    }
    if (const auto props = parse_reply(look_up(root_ + "/props"));
        props.contains("default_generation_settings")) {
        own_ = Route::llama_server;
        facts_.program = "llama-server " + text_at(props, "/build_info");
        facts_.preset =
            text_at(props, "/model_ftype") + " " + without_folders(text_at(props, "/model_path"));
        facts_.context = count_at(props, "/default_generation_settings/n_ctx");
    } else if (const std::string version =
                   text_at(parse_reply(look_up(root_ + "/api/version")), "/version");
               !version.empty()) {
        own_ = Route::ollama;
        facts_.program = "ollama " + version;
        facts_.preset = text_at(
            parse_reply(look_up(root_ + "/api/show", nlohmann::json{{"model", model_}}.dump())),
            "/details/quantization_level");
    }
    facts_.program = one_line(trim(facts_.program).substr(0, 100));
}

std::string Server::fetch(const std::string& url, const std::string& body, double length) {
    double paused = 0;
    for (int attempt = 0, stalls = 0;; ++attempt) {
        const double patience = timeout_ > 0 ? timeout_ : (60 + 30 * slowest_) * length;
        std::shared_lock beside_others(turn_, std::defer_lock);
        std::unique_lock alone(turn_, std::defer_lock);
        crowded_ ? alone.lock() : beside_others.lock();
        const double start = seconds_now();
        HttpReply reply = exchange_with({url, body, key_, patience}, stop_);
        const bool succeeded = reply.status / 100 == 2;
        // A server may quote the key. A short one would also be found in sound replies.
        if (!key_.empty() && (!succeeded || key_.size() >= 12)) {
            reply.body = replace_all(reply.body, key_, "...");
        }
        if (succeeded) {
            slowest_ = std::max(slowest_.load(), (seconds_now() - start) / length);
            return std::move(reply.body);
        }
        if (reply.status == 500 && (contains(reply.body, "Failed to parse input") ||
                                    contains(reply.body, "does not match the expected"))) {
            throw trouble_in<Unparsed>(reply, "fails");
        }
        const double pause = std::max(reply.retry_after, 0.25 * (1 << std::min(attempt, 4)));
        const bool busy = reply.status == 429 || reply.status == 503;
        const bool broken = reply.status == 0 || reply.status == 408 ||
                            (reply.status / 100 == 5 && reply.status != 501);
        crowded_ = crowded_ || reply.stalled || reply.status == 429 || reply.status == 500;
        stalls += reply.stalled ? 1 : 0;
        if (stop_ || stalls > 1 || (paused += pause) > std::max(patience, 5.0) ||
            !(busy || (broken && attempt + 1 < kAttempts))) {
            give_up(reply, patience);
        }
        for (const double end = seconds_now() + pause; seconds_now() < end && !stop_;) {
            stop_if_interrupted();
            std::this_thread::sleep_for(std::chrono::milliseconds(20));
        }
    }
}

std::string Server::look_up(const std::string& url, const std::string& body) try {
    return fetch(url, body);
} catch (const Refusal&) {
    return "";
}

bool Server::offers(Route route) const {
    return only_ ? route == only_ : route >= Route::completions || route == own_;
}

Completion Server::complete(const Dialect& dialect, Ask ask) {
    const double length =
        std::max(1.0, static_cast<double>(std::max(ask.text.size(), ask.messages.size())) / 4000);
    const std::string url =
        (dialect.route < Route::completions ? root_ : openai_) + path_of(dialect.route);
    // A shorter text, or other draws, may be spared what the server could not parse.
    for (; ask.tokens > 0; ask.tokens = ask.tokens * 2 / 3, ask.seed += 1000003) {
        try {
            Completion reply = read_completion(
                dialect.route, fetch(url, request_body(dialect, model_, ask), length));
            reply.draws.resize(
                std::min<size_t>(reply.draws.size(), dialect.by_choices() ? 0 : ask.tokens));
            reply.tokens.resize(std::min<size_t>(reply.tokens.size(), ask.tokens));
            return reply;
        } catch (const Unparsed&) {
            continue;
        }
    }
    return {};
}

std::optional<std::pair<Dialect, Completion>> Server::try_route(Route route, const Ask& trial) {
    // OpenAI allows 20 for a chat and 5 for a completion, and vLLM and ollama 20.
    for (const int top : {route == Route::llama_server ? 100 : 20, 5, 0}) {
        for (const bool strict : {false, true}) {
            try {
                Dialect dialect{route, top, strict};
                const Completion answer = complete(dialect, trial);
                const bool lacks = std::ranges::none_of(
                    answer.draws, [](const Draw& draw) { return draw.top.size() > 1; });
                dialect.top = lacks && !answer.text.empty() ? 0 : top;
                return std::pair(dialect, answer);
            } catch (const Refusal& refusal) {
                last_refusal_ = refusal.what();
                if (refusal.status != 400 && refusal.status != 422) {
                    return std::nullopt;
                }
            }
        }
    }
    return std::nullopt;
}

std::optional<Dialect> Server::best_of(const std::vector<Route>& routes, const Ask& trial,
                                       int tokens) {
    std::optional<Dialect> best;
    int best_merit = -1;
    for (const Route route : routes) {
        const auto tried = offers(route) && best_merit < 3 ? try_route(route, trial) : std::nullopt;
        if (!tried) {
            continue;
        }
        // ollama's completions wrap the text in the chat template.
        const bool wraps = route == Route::completions && tried->second.prompt_tokens > tokens + 2;
        if (const int merit = (wraps ? 0 : 2) + (tried->first.by_choices() ? 0 : 1);
            merit > best_merit) {
            best = tried->first;
            best_merit = merit;
        }
    }
    return best;
}

void Server::complete_all(const Dialect& dialect, const std::vector<Ask>& asks, int in_flight,
                          const std::function<void(size_t, const Completion&)>& take) {
    std::atomic<size_t> next = 0;
    std::mutex turn;
    std::exception_ptr trouble;
    const auto work = [&] {
        for (size_t i = 0; !stop_ && (i = next++) < asks.size();) {
            try {
                const Completion completion = complete(dialect, asks[i]);
                const std::scoped_lock lock(turn);
                take(i, completion);
            } catch (const std::exception&) {
                if (!stop_.exchange(true)) {
                    trouble = std::current_exception();
                }
            }
        }
    };
    std::vector<std::future<void>> askers(in_flight);
    std::ranges::generate(askers, [&] { return std::async(std::launch::async, work); });
    askers.clear();
    if (stop_.exchange(false)) {
        std::rethrow_exception(trouble);
    }
}

std::optional<std::vector<Token>> Server::tokenize(const std::string& text) {
    const nlohmann::json request{{"model", model_}, {"content", text}, {"add_special", true}};
    const auto reply = parse_reply(
        own_ == Route::llama_server ? look_up(root_ + "/tokenize", request.dump()) : "");
    const nlohmann::json& tokens = member(reply, "/tokens");
    return tokens.is_array() && std::ranges::all_of(tokens, &nlohmann::json::is_number_integer)
               ? std::optional(tokens.get<std::vector<Token>>())
               : std::nullopt;
}

std::optional<std::string> Server::apply_template(const Ask& ask) {
    const auto reply =
        parse_reply(own_ == Route::llama_server ? look_up(root_ + "/apply-template",
                                                          request_body({Route::chat}, model_, ask))
                                                : "");
    return member(reply, "/prompt").is_string() ? std::optional(text_at(reply, "/prompt"))
                                                : std::nullopt;
}

}  // namespace quantgate
