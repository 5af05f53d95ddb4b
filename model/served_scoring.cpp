#include "model/served_scoring.h"

#include <algorithm>
#include <cmath>

#include <Eigen/Core>

#include "model/logits.h"

namespace quantgate {
namespace {

/// Servers add up probabilities in single precision, so what their list leaves is known only so
/// well.
constexpr double kSumsSlack = 1e-3;
/// Below this, a log-probability stands for one that underflowed.
constexpr double kLeastLogprob = -80;
/// How far back penalties for repetition usually look.
constexpr size_t kRecent = 64;
/// The gap in nats within which two tokens count as tied.
constexpr float kCloseCall = 0.5;

/// One token's share of KLD, in the form that is never negative.
double divergence(double log_p, double log_q) {
    return std::max(0.0, std::exp(log_p) * (log_p - log_q - 1) + std::exp(log_q));
}

void count_repeats(Token right, Token own, std::span<const Token> context, Tally& tally) {
    const auto is_recent = [&](Token token) {
        return std::ranges::count(context.last(std::min(kRecent, context.size())), token) > 0;
    };
    tally.repeats_avoided += own >= 0 && is_recent(right) && !is_recent(own) ? 1 : 0;
    tally.repeats_preferred += is_recent(own) && !is_recent(right) ? 1 : 0;
}

Eigen::Map<const Eigen::ArrayXf> as_array(std::span<const float> values) {
    return {values.data(), std::ssize(values)};
}

}  // namespace

void Tally::Events::add(bool happened, double chance) {
    seen += happened ? 1 : 0;
    expected += chance;
    variance += chance * (1 - chance);
}

double Tally::Events::excess() const {
    return (seen - expected) / std::sqrt(std::max(variance, 0.0) + 1);
}

std::vector<float> log_probabilities(std::span<const float> logits) {
    Eigen::ArrayXf values = as_array(logits) - as_array(logits).maxCoeff();
    values -= static_cast<float>(std::log(values.exp().cast<double>().sum()));
    return {values.begin(), values.end()};
}

TokenScore score_told(std::span<const float> reference, const Told& told,
                      std::span<const Token> context, Tally& tally) {
    TokenScore score;
    std::vector<Token> listed;
    double own_rest = 1;
    double rest = 1;
    Eigen::Vector2d sum = Eigen::Vector2d::Zero();
    Eigen::Matrix2d squares = Eigen::Matrix2d::Zero();
    for (const auto& [token, logprob] : told.top) {
        if (token < 0 || std::ranges::count(listed, token) > 0) {
            continue;
        }
        listed.push_back(token);
        const Eigen::Vector2d both(std::max<double>(reference[token], kLeastLogprob),
                                   std::max(logprob, kLeastLogprob));
        const double chance = std::exp(both[1]);
        score.kld += divergence(both[0], both[1]);
        rest -= std::exp(both[0]);
        own_rest -= chance;
        sum += chance * both;
        squares += chance * both * both.transpose();
    }
    squares -= sum * sum.transpose() / std::max(1 - own_rest, 1e-30);
    rest = std::max(rest, 0.0);
    own_rest = std::max(own_rest, 0.0);
    const double log_rest = std::log(rest + kSumsSlack);
    const double log_own_rest = std::log(own_rest + kSumsSlack);
    score.kld += divergence(log_rest, log_own_rest);

    // A draw from among the unlisted tokens is a sample of how the two share those out.
    const auto [drawn, logprob] = told.drawn;
    const bool unlisted = std::ranges::count(listed, drawn) == 0;
    if (unlisted && drawn >= 0 && logprob > kLeastLogprob) {
        const double log_ratio = log_rest - log_own_rest;
        score.kld +=
            std::exp(std::min(log_ratio, 1.0)) / 2 *
            std::pow(std::max<double>(reference[drawn], kLeastLogprob) - logprob - log_ratio, 2);
    }
    const Token right = top_token(reference);
    const Told::Listed& best = told.top.front();
    // A server may hide the text of the token that ends a turn.
    score.same_top =
        best.token == right || (best.token < 0 && std::ranges::count(listed, right) == 0);
    score.nll = score.reference_nll =
        -std::max<double>(reference[drawn >= 0 ? drawn : right], kLeastLogprob);

    tally.top_draws.add(drawn == best.token, std::exp(best.logprob));
    tally.unlisted_draws.add(unlisted, own_rest);
    tally.unlisted_by_reference += rest;
    tally.xx += squares(0, 0);
    tally.xy += squares(0, 1);
    tally.yy += squares(1, 1);
    count_repeats(right, best.token, context, tally);
    return score;
}

TokenScore score_choice(std::span<const float> reference, Token chosen,
                        std::span<const Token> context, Tally& tally) {
    const Token right = top_token(reference);
    const auto values = as_array(reference);
    tally.impurity += 1 - (2 * values).exp().sum();
    tally.close_calls += (values > reference[right] - kCloseCall).count() > 1 ? 1 / kCloseCall : 0;
    count_repeats(right, chosen, context, tally);
    const double nll = -std::max<double>(reference[chosen], kLeastLogprob);
    return {nll, nll, reference[right] + nll, chosen == right};
}

}  // namespace quantgate
