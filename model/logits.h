#pragma once

#include <span>
#include <vector>

#include "model/llama_api.h"

namespace quantgate {

/// Rows of logits.
struct Logits {
    size_t vocabulary = 1;
    std::vector<float> values;

    [[nodiscard]] size_t rows() const { return values.size() / vocabulary; }
    [[nodiscard]] std::span<const float> row(size_t i) const {
        return std::span(values).subspan(i * vocabulary, vocabulary);
    }
};

/// The mean KLD of `logits` from `reference`, over the latter's rows; infinite if either has a
/// non-finite value.
double mean_kld(const Logits& reference, const Logits& logits);

bool all_finite(std::span<const float> values);

Token top_token(std::span<const float> logits);

}  // namespace quantgate
