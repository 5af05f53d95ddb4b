#pragma once

#include <map>
#include <span>
#include <string>

#include "model/llama_api.h"

namespace quantgate {

/// One position's figures. Logarithms are natural.
struct TokenScore {
    double nll = 0;
    double reference_nll = 0;
    double kld = 0;
    bool same_top = true;
};

/// Scores finite logits against the reference's, in double precision and a fixed order. Equal
/// logits give a KLD of exactly 0, and no logits give a negative one.
TokenScore score_token(std::span<const float> reference, std::span<const float> logits, Token next);

using Metrics = std::map<std::string, double>;

/// Every figure that llama-perplexity prints in KL-divergence mode, by its definitions: the
/// `_error` figures treat tokens as independent. Probabilities are fractions, not percentages.
Metrics summarize(std::span<const TokenScore> scores);

}  // namespace quantgate
