#include "harness/checks/served/following.h"

#include <algorithm>
#include <cmath>
#include <list>
#include <unordered_map>

#include "base/text.h"
#include "harness/checks/models/chat_tokens.h"
#include "harness/checks/models/likeness.h"
#include "harness/checks/models/reference.h"

namespace quantgate {
namespace {

/// What JSON has in place of bytes that are no character.
constexpr std::string_view kReplacement = "\xef\xbf\xbd";
constexpr size_t kLongestPiece = 128;

/// The tokens that the server generated, as far as they can be known.
struct Trail {
    std::vector<Token> tokens;
    /// By position. There may be one more than there are tokens, where the last is unknown.
    std::vector<std::optional<Told>> told;
    std::string text;  ///< Only if the tokens were made of it, and so may not be the server's.
};

class Follower {
  public:
    /// The reference is loaded.
    Follower(Worker& worker, size_t vocabulary, int batch, Followed& followed)
        : llama_(worker),
          batch_(batch),
          endings_(worker.call(protocol::ListEndings())),
          followed_(followed) {
        // A later token of the same bytes is the usual one, as single bytes come first.
        for (Token token = 0; std::cmp_less(token, vocabulary); ++token) {
            ids_[pieces_.emplace_back(worker.call(protocol::Spell{{&token, 1}, true}))] = token;
        }
    }

    void follow(const Exchange& exchange, std::span<Llama*> files, Tally& tally) {
        const Trail trail = trail_of(exchange);
        const size_t start = exchange.tokens.size();
        std::vector<Token> all = exchange.tokens;
        all.insert(all.end(), trail.tokens.begin(), trail.tokens.end());
        const Logits right = decode(llama_, all, start);
        std::vector<std::pair<size_t, Token>> places;
        std::vector<TokenScore>& scores = followed_.server.emplace_back();
        std::string_view text = trail.text;
        for (size_t i = 0; i < std::max(trail.tokens.size(), trail.told.size()); ++i) {
            const std::vector<float> reference = log_probabilities(right.row(i));
            const auto context = std::span(all).first(start + i);
            const Token token = i < trail.tokens.size() ? trail.tokens[i] : 0;
            const Token chosen = text.empty() ? token : likeliest_start(text, reference, token);
            if (!trail.told.empty() && !trail.told[i]) {
                continue;
            }
            scores.push_back(trail.told.empty()
                                 ? score_choice(reference, chosen, context, tally)
                                 : score_told(reference, *trail.told[i], context, tally));
            places.emplace_back(i, token);
            if (chosen != token) {
                break;  // the server may have had other tokens before it from here on
            }
            text.remove_prefix(std::min(text.size(), pieces_[token].size()));
        }
        const std::vector<float> first = log_probabilities(right.row(0));
        double& opening = followed_.openings.emplace_back();
        for (const Token token : trail.tokens.empty() ? endings_ : std::vector{trail.tokens[0]}) {
            opening += std::exp(first.at(token));
        }
        for (size_t file = 0; file < files.size(); ++file) {
            if (files[file] != nullptr) {
                const Logits own = decode(*files[file], all, start);
                auto& exact = followed_.files[file].emplace_back();
                for (const auto& [i, token] : places) {
                    exact.push_back(score_token(right.row(i), own.row(i), token));
                }
            }
        }
    }

  private:
    Logits decode(Llama& llama, std::span<const Token> tokens, size_t start) const {
        Logits logits = llama.logits_of(tokens, static_cast<int>(start) - 1, {batch_});
        if (!all_finite(logits.values)) {
            throw BuildFailure(kNotFinite);
        }
        return logits;
    }

    [[nodiscard]] bool has(Token token) const {
        return token >= 0 && std::cmp_less(token, pieces_.size());
    }

    /// Negative if it is hidden, mangled or foreign.
    [[nodiscard]] Token token_of(const Candidate& one) const {
        if (one.id >= 0) {
            return has(one.id) && (one.piece.empty() || one.piece == pieces_[one.id]) ? one.id : -1;
        }
        const auto found = ids_.find(one.piece);
        return one.piece.empty() || contains(one.piece, kReplacement) || found == ids_.end()
                   ? -1
                   : found->second;
    }

    std::optional<Told> told_in(const Draw& draw, Token drawn) {
        Told told{.drawn = {drawn, draw.drawn.logprob}};
        for (const Candidate& one : draw.top) {
            const Token token =
                told.top.emplace_back(Told::Listed{token_of(one), one.logprob}).token;
            if (one.id >= 0 || !(one.piece.empty() || contains(one.piece, kReplacement))) {
                ++followed_.listed;
                followed_.foreign += token < 0 ? 1 : 0;
            }
        }
        return told.top.empty() ? std::nullopt : std::optional(told);
    }

    Trail trail_of(const Exchange& exchange) {
        const Completion& reply = exchange.completion;
        Trail trail{{reply.tokens.begin(), std::ranges::find_if_not(reply.tokens, [&](Token token) {
                         return has(token);
                     })}};
        if (reply.tokens.empty() && reply.draws.empty()) {
            return trail_of_text(exchange);
        }
        for (const Draw& draw : reply.draws) {
            // llama-server tells nothing of a token that ends inside a character, and gives its
            // bytes to the next.
            for (size_t held = 0; trail.told.size() < trail.tokens.size() &&
                                  (held += pieces_[trail.tokens[trail.told.size()]].size()) <
                                      draw.drawn.piece.size();) {
                trail.told.emplace_back();
            }
            const bool known = trail.told.size() < trail.tokens.size();
            const Token token = known ? trail.tokens[trail.told.size()] : token_of(draw.drawn);
            std::optional<Told> told = told_in(draw, token);
            if (draw.drawn.id >= 0 && token != draw.drawn.id) {
                break;
            }
            trail.told.push_back(std::move(told));
            if (token < 0) {
                break;
            }
            trail.tokens.insert(trail.tokens.end(), known ? 0 : 1, token);
        }
        if (!reply.draws.empty()) {
            trail.tokens.resize(std::min(trail.tokens.size(), trail.told.size()));
        }
        return trail;
    }

    Trail trail_of_text(const Exchange& exchange) {
        const Completion& reply = exchange.completion;
        std::string text = reply.text.substr(
            0, std::min(reply.text.find(kReplacement), kLongestPiece * exchange.ask.tokens));
        if (text.empty() || reply.reasoned) {
            return {};
        }
        if (exchange.chat && trim(text).data() == text.data()) {  // a chat's reply may be trimmed
            const std::string& top =
                pieces_[top_token(decode(llama_, exchange.tokens, exchange.tokens.size()).values)];
            text.insert(0, top.substr(0, top.find_first_not_of(" \n")));
        }
        const std::vector<Token> all =
            served_tokens(llama_, exchange.rendered + text, pieces_.size());
        const auto [end, rest] = std::ranges::mismatch(exchange.tokens, all);
        if (end != exchange.tokens.end()) {
            return {};
        }
        return {
            {rest, rest + std::min<ptrdiff_t>(all.end() - rest, exchange.ask.tokens)}, {}, text};
    }

    /// Of the tokens with which the text may begin.
    [[nodiscard]] Token likeliest_start(std::string_view text, std::span<const float> reference,
                                        Token best) const {
        for (size_t bytes = 1; bytes <= std::min(text.size(), kLongestPiece); ++bytes) {
            const auto found = ids_.find(std::string(text.substr(0, bytes)));
            best = found != ids_.end() && reference[found->second] > reference[best] ? found->second
                                                                                     : best;
        }
        return best;
    }

    Llama llama_;
    int batch_;
    std::vector<Token> endings_;
    std::vector<std::string> pieces_;
    std::unordered_map<std::string, Token> ids_;
    Followed& followed_;
};

/// A session holds one model, so each file has a worker of its own.
struct FileInWorker {
    FileInWorker(const ModelFile& file, const Workspace& shared)
        : worker(shared.target), space{worker,       shared.target,  shared.build,
                                       shared.cache, shared.scratch, shared.threads} {
        worker.connection().set_time_limit(shared.worker.connection().time_limit());
        model.emplace(file, space);
    }

    Worker worker;
    Workspace space;
    std::optional<OpenModel> model;
    Llama llama{worker};
};

}  // namespace

Followed perform(const FollowJob& job, Workspace& space) {
    const auto exchanges = wire::decode<std::vector<Exchange>>(read_file(job.exchanges.path()));
    Settings settings = job.settings;
    settings.sequences = 1;
    for (const Exchange& one : exchanges) {
        settings.context =
            std::max(settings.context, static_cast<int>(one.tokens.size()) + one.ask.tokens);
    }
    Followed followed{.files = std::vector<ExchangeScores>(job.files.size())};
    std::list<FileInWorker> opened;
    std::vector<Llama*> files;
    for (const ModelFile& file : job.files) {
        FileInWorker& own = opened.emplace_back(file, space);
        files.push_back(own.model->offered() ? &own.llama : nullptr);
        if (own.model->offered()) {
            own.model->load(settings);
        }
    }
    const OpenModel reference({job.reference}, space);
    reference.load(for_the_reference(settings));
    Follower follower(space.worker, vocabulary_of(reference.source()), settings.batch, followed);
    Tally unused;
    for (size_t i = 0; i < exchanges.size(); ++i) {
        space.worker.step(fmt::format("following reply {}", i));
        space.progress(static_cast<double>(i) / static_cast<double>(exchanges.size()));
        const bool scored = i < job.scored;
        follower.follow(exchanges[i], std::span(files).first(scored ? files.size() : 0),
                        scored ? followed.tally : unused);
    }
    return followed;
}

}  // namespace quantgate
