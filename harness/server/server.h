#pragma once

#include <functional>
#include <optional>
#include <shared_mutex>

#include "harness/server/dialects.h"
#include "harness/server/http.h"

namespace quantgate {

/// The server understood, and will not do it.
struct Refusal : ServerTrouble {
    using ServerTrouble::ServerTrouble;
    long status = 0;
    int context = -1;  ///< Its context, if it says that the prompt does not fit that.
    bool is_for_length = false;
};

/// What a server says of itself. It may say none of it.
struct ServerFacts {
    std::string program;
    std::string model;   ///< Without any folders.
    std::string preset;  ///< Words that may name one, such as "Q4_K - Medium".
    int context = -1;
};

/// A running server, of which one model is asked.
class Server {
  public:
    /// A URL that ends in "/v1", or in one of OpenAI's routes, allows only that. `model` may be
    /// empty if there is one. `timeout` is in seconds, and 0 lets the server's pace decide.
    Server(const std::string& url, std::string model, unsigned timeout);

    [[nodiscard]] const ServerFacts& facts() const { return facts_; }

    /// The way in which these routes tell most, or none if the server has none of them. The
    /// reference makes so many tokens of the trial's text.
    std::optional<Dialect> best_of(const std::vector<Route>& routes, const Ask& trial, int tokens);

    /// Why it found none.
    [[nodiscard]] const std::string& last_refusal() const { return last_refusal_; }

    Completion complete(const Dialect& dialect, Ask ask);

    /// With so many in flight. `take` is called for one at a time, and the first trouble is thrown.
    void complete_all(const Dialect& dialect, const std::vector<Ask>& asks, int in_flight,
                      const std::function<void(size_t, const Completion&)>& take);

    /// These two give nothing unless it is llama-server.
    std::optional<std::vector<Token>> tokenize(const std::string& text);
    std::optional<std::string> apply_template(const Ask& ask);

  private:
    void meet();
    [[nodiscard]] bool offers(Route route) const;
    std::optional<std::pair<Dialect, Completion>> try_route(Route route, const Ask& trial);
    /// Retries what may be retried. An empty body makes a GET. `length` is 1 for a usual prompt.
    std::string fetch(const std::string& url, const std::string& body, double length = 1);
    /// Empty if the server has no such thing.
    std::string look_up(const std::string& url, const std::string& body = "");

    std::string root_;  ///< Empty if only OpenAI's routes may be used.
    std::string openai_;
    std::optional<Route> only_;
    std::optional<Route> own_;
    std::string model_;
    std::string key_;
    unsigned timeout_;
    ServerFacts facts_;
    std::string last_refusal_;
    std::atomic<double> slowest_ = 0;  ///< Seconds.
    /// Requests then go one at a time: they may share one context, or wait in one queue.
    std::atomic<bool> crowded_ = false;
    std::shared_mutex turn_;
    std::atomic<bool> stop_ = false;
};

}  // namespace quantgate
