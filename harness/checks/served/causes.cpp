#include "harness/checks/served/causes.h"

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "harness/judge/paired.h"
#include "model/chat.h"

namespace quantgate {
namespace {

/// A mean KLD that no working preset reaches, unless the one that is named does.
constexpr double kNonsenseKld = 2;
/// How many times its preset's KLD a server may have, by its log-probabilities and by its tokens,
/// and on top of that what other kernels add.
constexpr double kPresetFactor = 1.5;
constexpr double kPresetFactorOfChoices = 2.5;
constexpr double kKernelsKld = 2e-4;
/// Standard deviations by which a count must be off.
constexpr double kSure = 5;

ServerCheck wrong(std::string detail, bool spoils_figures = false) {
    return {Status::fault, std::move(detail), spoils_figures};
}

ServerCheck not_checked(std::string why) {
    return {Status::skipped, std::move(why)};
}

bool is_counted(const Exchange& one) {
    return one.completion.prompt_tokens >= 0;
}

/// How many more tokens the server made of the prompt than the reference does.
int surplus(const Exchange& one) {
    return is_counted(one) ? one.completion.prompt_tokens - static_cast<int>(one.tokens.size()) : 0;
}

std::string counts_of(const Exchange& one, int extra = 0) {
    return fmt::format("it makes {} tokens of {}, and the reference {}",
                       one.completion.prompt_tokens - extra, one.name, one.tokens.size());
}

class Diagnoser {
  public:
    Diagnoser(const Interview& all, const Followed& followed)
        : all_(all),
          followed_(followed),
          scored_(std::span(followed.server).first(all.scored.size())),
          kld_(mean_kld(scored_)),
          chat_(all.dialect.route == Route::chat),
          extra_(surplus(all.probes[0])) {
        const bool alike = std::ranges::all_of(
            all.probes, [&](const Exchange& one) { return surplus(one) == extra_; });
        // Another tokenizer may well need fewer tokens, but not half as many.
        const auto note_cut = [&](const Exchange& one) {
            const int seen = one.completion.prompt_tokens;
            if (is_counted(one) && (cut_ == nullptr || seen < cut_->completion.prompt_tokens) &&
                seen - extra_ < (alike ? 0.9 : 0.5) * static_cast<double>(one.tokens.size()) - 4) {
                cut_ = &one;
            }
        };
        std::ranges::for_each(all.scored, note_cut);
        if (all.longest) {
            note_cut(*all.longest);
        }
    }

    [[nodiscard]] ServerCheck context() const {
        if (cut_ != nullptr) {
            return wrong(
                fmt::format("it read {} tokens of a prompt of {}, and gave no error. Raise "
                            "its context, which for ollama is OLLAMA_CONTEXT_LENGTH",
                            cut_->completion.prompt_tokens, cut_->tokens.size()),
                std::ranges::any_of(all_.scored, [&](const Exchange& one) { return is_cut(one); }));
        }
        const auto runs_on = [&](const Exchange& one) {
            return all_.context > 0 &&
                   one.completion.prompt_tokens + one.completion.generated > all_.context + 1;
        };
        if (const bool spoils = std::ranges::any_of(all_.scored, runs_on);
            spoils || (all_.longest && runs_on(*all_.longest))) {
            return wrong(fmt::format("it goes on past its context of {} tokens by dropping earlier "
                                     "ones, as with --context-shift",
                                     all_.context),
                         spoils);
        }
        if (!is_counted(all_.probes[0])) {
            return not_checked("the server does not count a prompt's tokens");
        }
        return {.detail = all_.longest ? fmt::format("it read all of a prompt of {} tokens",
                                                     all_.longest->tokens.size())
                                       : "it refuses a prompt that is too long"};
    }

    [[nodiscard]] ServerCheck tokenizer() const {
        const auto differs = [&](const Exchange& one) {
            return is_counted(one) && !is_cut(one) && surplus(one) != extra_;
        };
        const bool spoils = std::ranges::any_of(all_.scored, differs) || is_foreign(0.02);
        if (!chat_ && std::abs(extra_) == 1) {
            return wrong(counts_of(all_.probes[0]) + ", as when one of them adds no BOS", true);
        }
        for (const auto* some : {&all_.probes, &all_.scored}) {
            if (const auto found = std::ranges::find_if(*some, differs);
                found != some->end() && !(chat_ && extra_ != 0 && !is_foreign(0.02))) {
                return wrong(counts_of(*found, extra_), spoils);
            }
        }
        for (size_t i = 0; i < all_.probes.size(); ++i) {
            if (all_.probe_tokens[i].value_or(all_.probes[i].tokens) != all_.probes[i].tokens) {
                return wrong(fmt::format("it makes other tokens of {:?}", all_.probes[i].ask.text),
                             spoils);
            }
        }
        if (is_foreign(0.02)) {
            return wrong(fmt::format("{} of the {} tokens that it listed are not the reference's",
                                     followed_.foreign, followed_.listed),
                         true);
        }
        return is_counted(all_.probes[0])
                   ? ServerCheck{.detail =
                                     "it makes as many tokens of each prompt as the reference"}
                   : not_checked("the server does not count a prompt's tokens");
    }

    [[nodiscard]] ServerCheck chat_template(const std::string& source, bool same_tokenizer) const {
        if (chat_ ? extra_ != 0 && source.empty() : std::abs(extra_) > 1) {
            return wrong("it wraps a plain prompt in a template: " + counts_of(all_.probes[0]),
                         true);
        }
        if (all_.chats.empty()) {
            return not_checked(source.empty() ? "the reference has no chat template"
                                              : "the server was asked for no chat, or has none");
        }
        // A template may print the date, which the server takes from its own clock.
        const bool dated = contains(source, "strftime_now");
        for (size_t i = 0; i < all_.chats.size(); ++i) {
            const Exchange& one = all_.chats[i];
            const std::string own = all_.chat_prompts[i].value_or(one.rendered);
            const bool counted = same_tokenizer && surplus(one) != 0;
            // The server leaves BOS to its tokenizer.
            if (own != one.rendered && (counted || (!dated && !one.rendered.ends_with(own)))) {
                const auto alike = std::ranges::mismatch(own, one.rendered).in1 - own.begin();
                const size_t from = std::max<ptrdiff_t>(alike - 20, 0);
                return wrong(fmt::format("it writes {:?} where the reference writes {:?}",
                                         printable(own.substr(from, 60)),
                                         printable(one.rendered.substr(from, 60))),
                             chat_);
            }
            if (counted) {
                return wrong("in a chat " + counts_of(one), chat_);
            }
        }
        const double kld = mean_kld(std::span(followed_.server).last(all_.chats.size()));
        const double plain =
            mean_kld(std::span(followed_.server).subspan(scored_.size(), all_.probes.size()));
        if (!all_.chat_prompts[0] && same_tokenizer && kld > 0.1 + 5 * std::max(kld_, plain)) {
            return wrong(fmt::format("its mean KLD is {:.3g} in chats, and {:.3g} on plain text",
                                     kld, kld_));
        }
        // Without plain text to compare, it shows in how replies begin.
        ExchangeScores starts;
        ExchangeScores ends;
        for (const std::vector<TokenScore>& reply : scored_) {
            starts.emplace_back(reply.begin(), reply.begin() + (reply.empty() ? 0 : 1));
            ends.emplace_back(reply.begin() + std::min<ptrdiff_t>(std::ssize(reply), 8),
                              reply.end());
        }
        if (chat_ && !all_.chat_prompts[0] && same_tokenizer && mean_kld(ends) > 0 &&
            mean_kld(starts) > 0.05 + 15 * mean_kld(ends)) {
            return wrong(
                fmt::format("its mean KLD is {:.3g} at the start of a reply, and {:.3g} later",
                            mean_kld(starts), mean_kld(ends)),
                true);
        }
        return all_.chat_prompts[0] || is_counted(all_.chats[0])
                   ? ServerCheck{.detail = all_.chat_prompts[0]
                                               ? "it writes conversations as the reference does"
                                               : "its conversations have as many tokens as the "
                                                 "reference's"}
                   : not_checked("the server does not count a prompt's tokens");
    }

    [[nodiscard]] ServerCheck sampler() const {
        const Tally& sums = followed_.tally;
        size_t parted = 0;
        for (size_t i = 0; i < all_.repeats.size(); ++i) {
            parted += all_.repeats[i].completion.text != all_.probes[i].completion.text ? 1 : 0;
        }
        if (parted > 0 && 4 * parted >= 3 * all_.repeats.size()) {
            return wrong(fmt::format("at a temperature of 0, another seed changed {} of {} replies",
                                     parted, all_.repeats.size()),
                         true);
        }
        if (const double less = sums.repeats_preferred, more = sums.repeats_avoided;
            more > 3 * less && more - less > kSure * std::sqrt(more + less)) {
            return wrong(fmt::format("it shuns a recent token {} times where the reference takes "
                                     "it, against {} the other way, as with a repetition penalty",
                                     more, less),
                         true);
        }
        // Rounding scatters log-probabilities, while a sampler moves them all alike.
        const double slope = sums.xy / sums.xx;
        if (const bool orderly = sums.xy * sums.xy > 0.8 * sums.xx * sums.yy; orderly) {
            if (std::abs(slope - 1) > 0.05 &&
                sums.yy - slope * sums.xy < 0.3 * (sums.yy - 2 * sums.xy + sums.xx)) {
                return wrong(
                    fmt::format("its log-probabilities are those of a temperature of {:.2f}",
                                1 / slope),
                    true);
            }
            if (sums.unlisted_draws.expected < 0.6 * sums.unlisted_by_reference - 10) {
                return wrong("its log-probabilities leave out unlikely tokens, as after top-k, "
                             "top-p or min-p",
                             true);
            }
        }
        if (std::abs(sums.top_draws.excess()) > kSure || sums.unlisted_draws.excess() < -kSure) {
            return {.detail = "one is on, but the log-probabilities come before it",
                    .warning = "a sampler of the server's was not switched off: its draws do not "
                               "follow its log-probabilities. Those come before the sampler, so "
                               "the figures hold, but may miss some loss in unlikely tokens"};
        }
        return {.detail = !all_.dialect.by_choices() ? "its draws follow its log-probabilities"
                                                     : "its choices are greedy"};
    }

    [[nodiscard]] ServerCheck chinese() const {
        for (const auto& [some, first] : {std::pair{&all_.probes, scored_.size()},
                                          {&all_.chats, scored_.size() + all_.probes.size()}}) {
            const Completion& reply = some->empty() ? Completion{"none"} : (*some)[1].completion;
            if (trim(reply.text).empty() && !reply.reasoned &&
                followed_.openings[first + 1] < 0.01 &&
                (followed_.server[first + 1].empty() || is_far(first + 1))) {
                return wrong(fmt::format("its answer to {:?} is empty, and the reference's is not",
                                         (*some)[1].ask.text));
            }
        }
        return is_far(scored_.size() + 1)
                   ? wrong(fmt::format("it answers {:?} with {:?}, at a mean KLD of {:.3g}",
                                       all_.probes[1].ask.text,
                                       printable(all_.probes[1].completion.text.substr(0, 60)),
                                       mean_kld({&followed_.server[scored_.size() + 1], 1})))
                   : ServerCheck{.detail = "it answers as the reference might"};
    }

    [[nodiscard]] ServerCheck preset(const std::string& name) const {
        if (name.empty() || followed_.files.back().empty()) {
            return not_checked(name.empty() ? "the server names no preset; give --preset"
                                            : name + " cannot be made here without an imatrix");
        }
        const ExchangeScores& made = followed_.files.back();
        const double factor = all_.dialect.by_choices() ? kPresetFactorOfChoices : kPresetFactor;
        std::vector<double> allowed;
        std::vector<double> own;
        for (size_t i = 0; i < made.size(); ++i) {
            allowed.push_back(factor * mean_kld({&made[i], 1}) + kKernelsKld);
            own.push_back(mean_kld(scored_.subspan(i, 1)));
        }
        const std::string both = fmt::format(
            "its mean KLD is {:.3g}, and on the same tokens that of a plain {} is {:.3g}", kld_,
            name, mean_kld(made));
        return paired_difference(allowed, own, 0.001).low > 0 || kld_ > 10 * mean(allowed)
                   ? wrong(both)
                   : ServerCheck{.detail = both};
    }

    /// `explained` if the server is known to get other input than the reference.
    [[nodiscard]] std::string nonsense(bool explained, bool vouched_for) const {
        const auto has_that_count = [&](const Exchange& one) {
            return is_counted(one) &&
                   one.completion.prompt_tokens == all_.probes[0].completion.prompt_tokens;
        };
        if (std::ranges::all_of(all_.probes, has_that_count)) {
            return "it counts the same tokens in every prompt";
        }
        if (explained) {
            return "";
        }
        if (is_foreign(0.5)) {
            return "it reads prompts as the reference does, but answers in other tokens";
        }
        if (2 * std::ranges::count_if(scored_, &std::vector<TokenScore>::empty) >
            std::ssize(scored_)) {
            return all_.scored[0].completion.reasoned
                       ? "it hides its reasoning and gives no log-probabilities"
                       : "most of its replies are empty, or cannot follow their prompts";
        }
        double tokens = 0;
        double misses = 0;
        for (const std::vector<TokenScore>& reply : scored_) {
            tokens += static_cast<double>(reply.size());
            misses += static_cast<double>(std::ranges::count(reply, false, &TokenScore::same_top));
        }
        return misses > (kld_ > kNonsenseKld ? 0.25 : 0.75) * tokens && !vouched_for
                   ? fmt::format("its mean KLD is {:.3g}, and its top token is the reference's in "
                                 "{:.0f}% of places",
                                 kld_, 100 * (1 - misses / tokens))
                   : "";
    }

    [[nodiscard]] bool counts_otherwise() const {
        return !is_counted(all_.probes[0]) || std::ranges::any_of(all_.probes, surplus);
    }

  private:
    [[nodiscard]] bool is_cut(const Exchange& one) const {
        return cut_ != nullptr && surplus(one) < extra_ &&
               std::ssize(one.tokens) + extra_ > cut_->completion.prompt_tokens;
    }

    [[nodiscard]] bool is_foreign(double share) const {
        return static_cast<double>(followed_.foreign) >
               share * static_cast<double>(followed_.listed);
    }

    [[nodiscard]] bool is_far(size_t exchange) const {
        return mean_kld({&followed_.server[exchange], 1}) > kNonsenseKld + 20 * kld_;
    }

    const Interview& all_;
    const Followed& followed_;
    std::span<const std::vector<TokenScore>> scored_;
    double kld_;
    bool chat_;
    int extra_;                      ///< Tokens that the server adds to any prompt.
    const Exchange* cut_ = nullptr;  ///< The prompt of which it read least, if it cut any.
};

}  // namespace

double mean_kld(std::span<const std::vector<TokenScore>> scores) {
    double sum = 0;
    size_t count = 0;
    for (const std::vector<TokenScore>& some : scores) {
        std::ranges::for_each(some, [&](const TokenScore& score) { sum += score.kld; });
        count += some.size();
    }
    return sum / static_cast<double>(std::max<size_t>(count, 1));
}

ServerDiagnosis diagnose(const Interview& interview, const Followed& followed,
                         const Gguf& reference, const std::string& preset) {
    const Diagnoser diagnoser(interview, followed);
    ServerDiagnosis found;
    auto& checks = found.checks;
    const auto spoiled = [&] {
        return std::ranges::any_of(checks,
                                   [](const auto& one) { return one.second.spoils_figures; });
    };
    checks["context"] = diagnoser.context();
    checks["tokenizer"] = diagnoser.tokenizer();
    const bool same_tokenizer = checks["tokenizer"].status != Status::fault;
    checks["chat-template"] =
        diagnoser.chat_template(reference.text(kChatTemplate), same_tokenizer);
    const bool explained = spoiled() && (diagnoser.counts_otherwise() || same_tokenizer);
    // Each of the others rests on figures that the earlier ones leave sound.
    const ServerCheck moot = not_checked("another fault spoils the figures that would show it");
    checks["sampler"] = spoiled() ? moot : diagnoser.sampler();
    checks["chinese"] = spoiled() ? moot : diagnoser.chinese();
    checks["preset"] = spoiled() ? moot : diagnoser.preset(preset);
    found.nonsense = diagnoser.nonsense(explained, checks["preset"].status == Status::ok);
    return found;
}

}  // namespace quantgate
