#pragma once

// Estimates a server's KLD from the little that it tells. docs/reference/diagnosis.md has the
// method.

#include <optional>
#include <vector>

#include "model/scoring.h"

namespace quantgate {

/// What a server told of one position, in the reference's tokens.
struct Told {
    struct Listed {
        Token token = -1;  ///< Negative if the reference has no such token.
        double logprob = 0;
    };
    std::vector<Listed> top;  ///< Best first.
    Listed drawn;
};

/// Sums over the positions of a run, which show what a sampler did.
struct Tally {
    /// How often something happened, and the mean and variance that the server's own probabilities
    /// give that count.
    struct Events {
        double seen = 0;
        double expected = 0;
        double variance = 0;

        void add(bool happened, double chance);
        /// In standard deviations.
        [[nodiscard]] double excess() const;
    };

    Events top_draws;
    Events unlisted_draws;
    double unlisted_by_reference = 0;  ///< The probability that it gives the unlisted tokens.
    /// Of the centred log-probabilities: x is the reference's, and y the server's.
    double xx = 0;
    double xy = 0;
    double yy = 0;
    double repeats_avoided =
        0;  ///< The reference's top token is a recent one, and the server's not.
    double repeats_preferred = 0;
    double impurity = 0;     ///< 1 less the sum of the reference's squared probabilities.
    double close_calls = 0;  ///< The density, in nats, of ties between its two best tokens.

    /// What turns the scores of `score_choice` into KLD.
    [[nodiscard]] double scale_of_choices() const { return impurity / std::max(close_calls, 1.0); }
};

std::vector<float> log_probabilities(std::span<const float> logits);

/// From the top log-probabilities, and a token drawn at a temperature of 1. `reference` has
/// log-probabilities, and `context` the tokens so far.
TokenScore score_told(std::span<const float> reference, const Told& told,
                      std::span<const Token> context, Tally& tally);

/// From a greedy choice alone. Its `kld` is how far the reference puts that below its own.
TokenScore score_choice(std::span<const float> reference, Token chosen,
                        std::span<const Token> context, Tally& tally);

}  // namespace quantgate
