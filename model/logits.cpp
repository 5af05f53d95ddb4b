#include "model/logits.h"

#include <algorithm>
#include <cmath>

#include "model/scoring.h"

namespace quantgate {

double mean_kld(const Logits& reference, const Logits& logits) {
    if (!all_finite(reference.values) || !all_finite(logits.values)) {
        return INFINITY;
    }
    double sum = 0;
    for (size_t i = 0; i < reference.rows(); ++i) {
        sum += score_token(reference.row(i), logits.row(i), 0).kld;
    }
    return sum / static_cast<double>(reference.rows());
}

bool all_finite(std::span<const float> values) {
    return std::ranges::all_of(values, [](float value) { return std::isfinite(value); });
}

Token top_token(std::span<const float> logits) {
    return static_cast<Token>(std::ranges::max_element(logits) - logits.begin());
}

}  // namespace quantgate
