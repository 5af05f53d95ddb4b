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

/// Scores logits against the reference's with the CPU's vector unit, in a fixed order. Equal logits
/// give a KLD of exactly 0, none give a negative one, and a non-finite logit gives NaN.
TokenScore score_token(std::span<const float> reference, std::span<const float> logits, Token next);

/// The same for finite logits, one value at a time in double precision.
TokenScore score_token_exactly(std::span<const float> reference, std::span<const float> logits,
                               Token next);

/// -ln of the probability of `next`; NaN if a logit is not finite.
inline double nll_of(std::span<const float> logits, Token next) {
    return score_token(logits, logits, next).nll;
}

using Metrics = std::map<std::string, double>;

/// Every figure that llama-perplexity prints in KL-divergence mode, by its definitions: the
/// `_error` figures treat tokens as independent. Probabilities are fractions, not percentages.
Metrics summarize(std::span<const TokenScore> scores);

/// The standard errors of the main figures where whole chunks, of these sizes, are the independent
/// draws. They are named as in "ppl_chunk_error". One chunk gives none.
Metrics errors_by_chunk(std::span<const TokenScore> scores, std::span<const size_t> sizes);

}  // namespace quantgate
