#include "harness/checks/served/interview.h"

#include <algorithm>
#include <chrono>

#include "harness/run/progress.h"
#include "model/chat.h"

namespace quantgate {
namespace {

/// Past ollama's and LM Studio's usual 4096, and still quick on a CPU.
constexpr int kLongestPrompt = 6000;
constexpr int kUsualInFlight = 4;

/// Keeps the replies of a run until it has them all. A finished run's are erased, as the
/// server may change, and they may tell of the user's text.
class KeptReplies {
  public:
    KeptReplies(const TestedBuild& build, std::string key)
        : cache_(build.cache()),
          key_(std::move(key)),
          name_(build.resumes() ? cache_.get(key_).value_or("") : "") {
        cache_.put(key_, name_ = name_.empty() ? random_name() : name_);
    }

    [[nodiscard]] std::optional<std::string> find(const Ask& ask) const {
        return cache_.get(cache_key(name_, ask));
    }
    void add(const Ask& ask, const Completion& completion) const {
        cache_.put(cache_key(name_, ask), wire::encode(completion));
    }
    void finish(const std::vector<Exchange>& exchanges) const {
        cache_.put(key_, "");
        for (const Exchange& one : exchanges) {
            cache_.put(cache_key(name_, one.ask), "");
        }
    }

  private:
    const Cache& cache_;
    std::string key_;
    std::string name_;
};

/// `answered` says which have a reply, even if this throws.
void ask_scored(Server& server, Interview& all, const KeptReplies& kept, int in_flight,
                std::vector<bool>& answered) {
    std::vector<Ask> asks;
    std::vector<size_t> places;
    for (size_t i = 0; i < all.scored.size(); ++i) {
        if (const auto found = kept.find(all.scored[i].ask)) {
            all.scored[i].completion = wire::decode<Completion>(*found);
            answered[i] = true;
        } else {
            asks.push_back(all.scored[i].ask);
            places.push_back(i);
        }
    }
    if (asks.size() < all.scored.size()) {
        fmt::print(stderr, "resuming with {} of {} replies\n", all.scored.size() - asks.size(),
                   all.scored.size());
    }
    Progress progress("asking the server", asks.size());
    const auto start = std::chrono::steady_clock::now();
    size_t done = 0;
    server.complete_all(all.dialect, asks, in_flight, [&](size_t i, const Completion& completion) {
        kept.add(asks[i], all.scored[places[i]].completion = completion);
        answered[places[i]] = true;
        const std::chrono::duration<double> each =
            (std::chrono::steady_clock::now() - start) / ++done;
        progress.update(done, each.count() * static_cast<double>(asks.size() - done),
                        fmt::format("{} in flight", in_flight));
    });
}

std::vector<Exchange> answered_by(Server& server, const Dialect& dialect,
                                  std::vector<Exchange> exchanges, int first_seed = 0) {
    for (Exchange& one : exchanges) {
        one.ask.greedy = dialect.by_choices();
        one.ask.seed += first_seed;
        one.completion = server.complete(dialect, one.ask);
    }
    return exchanges;
}

/// A prompt that ends just short of a known context shows whether the text may run on past that.
void try_context(Server& server, ServerPrompts& prompts, const Gguf& model, Interview& all) {
    const double trained = trained_context_of(model);
    const int most =
        trained > 64 ? static_cast<int>(std::min<double>(trained, kLongestPrompt)) : kLongestPrompt;
    for (int attempt = 0; attempt < 2 && !all.longest; ++attempt) {
        const bool crosses = all.context > 16 && all.context <= most;
        Exchange one = prompts.of_length(crosses ? all.context - 4 : most - 32,
                                         all.dialect.route == Route::chat);
        one.ask.tokens = crosses ? 24 : 1;
        one.ask.greedy = true;
        try {
            one.completion = server.complete(all.dialect, one.ask);
            all.longest = one;
        } catch (const Refusal& refusal) {
            if (!refusal.is_for_length) {
                throw;  // which shows nothing of its context
            }
            all.context = std::max(all.context, refusal.context);
        }
    }
}

void ask_the_rest(Server& server, ServerPrompts& prompts, const Gguf& model, Interview& all) {
    all.probes = answered_by(server, all.dialect, all.probes);
    for (const Exchange& one : all.probes) {
        all.probe_tokens.push_back(one.chat ? std::nullopt : server.tokenize(one.ask.text));
    }
    if (all.dialect.by_choices()) {
        all.repeats = answered_by(server, all.dialect, all.probes, 1000);
    }
    if (model.text(kChatTemplate).empty()) {
        return;
    }
    const std::vector<Exchange> chats = prompts.conversations();
    if (const auto dialect = server.best_of({Route::chat}, chats[0].ask, 0)) {
        all.chats = answered_by(server, *dialect, chats);
    }
    for (const Exchange& one : all.chats) {
        all.chat_prompts.push_back(server.apply_template(one.ask));
    }
}

}  // namespace

Interview interview(Server& server, ServerPrompts& prompts, const ModelInputs& model,
                    const TestedBuild& build, const InterviewOptions& options) {
    Interview all{.probes = prompts.probes(false), .context = server.facts().context};
    const std::optional<Dialect> dialect = server.best_of(
        model.chat
            ? std::vector{Route::chat}
            : std::vector{Route::llama_server, Route::ollama, Route::completions, Route::chat},
        all.probes[0].ask, static_cast<int>(all.probes[0].tokens.size()));
    if (!dialect) {
        throw ServerTrouble("no way to generate text was found: {}",
                            server.last_refusal().empty() ? "conversations need the chat route"
                                                          : server.last_refusal());
    }
    all.dialect = *dialect;
    const bool chat = dialect->route == Route::chat;
    all.probes = chat ? prompts.probes(true) : all.probes;
    all.scored = prompts.scored(chat);
    std::ranges::for_each(all.scored,
                          [&](Exchange& one) { one.ask.greedy = dialect->by_choices(); });
    const KeptReplies kept(build, cache_key("replies", options.url, server.facts(), *dialect));
    std::vector<bool> answered(all.scored.size());
    try {
        // Requests in flight may share one context.
        const int fit =
            all.context / (static_cast<int>(all.scored[0].tokens.size()) + kReplyTokens);
        const int usual = all.context > 0 ? std::clamp(fit, 1, kUsualInFlight) : kUsualInFlight;
        ask_scored(server, all, kept, options.in_flight > 0 ? options.in_flight : usual, answered);
        ask_the_rest(server, prompts, *model.files.gguf, all);
        if (options.tries_context) {
            try_context(server, prompts, *model.files.gguf, all);
        }
        kept.finish(all.scored);
    } catch (const ServerTrouble& trouble) {
        const auto* refusal = dynamic_cast<const Refusal*>(&trouble);
        const std::string advice =
            refusal != nullptr && refusal->context > 0
                ? fmt::format(". Its context is {} tokens, so give a smaller --ctx",
                              refusal->context)
                : "";
        const auto count = std::ranges::find(answered, false) - answered.begin();
        if (count == 0) {
            throw ServerTrouble("{}{}", trouble.what(), advice);
        }
        if (trouble.quoted > 0) {
            fmt::print(stderr, "{}\n", trouble.what());
        }
        all.scored.resize(count);
        return {
            .dialect = *dialect,
            .scored = std::move(all.scored),
            .trouble = fmt::format("{}{}. The figures cover {} of {} prompts, and --resume goes on "
                                   "from there",
                                   trouble.unquoted(), advice, count, answered.size())};
    }
    return all;
}

}  // namespace quantgate
