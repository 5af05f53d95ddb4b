#pragma once

#include <map>
#include <string>
#include <vector>

#include "quant/random.h"

namespace quantgate {

struct QuantizerInput {
    int64_t columns = 0;
    std::vector<float> values;
    std::vector<float> importance;  ///< One value a column, or none.

    [[nodiscard]] int64_t rows() const { return std::ssize(values) / columns; }
};

constexpr int64_t kInputRows = 4;
constexpr int64_t kInputColumns = 512;

/// Every weight pattern with every importance pattern, by "weights/importance". `real` adds named
/// weights of a trained model, of at least kInputRows x kInputColumns values each.
std::map<std::string, QuantizerInput> quantizer_inputs(
    const std::map<std::string, std::vector<float>>& real);

/// Enough ordinary weights, in rows of a real model's length, that tipped ties cancel out and a
/// small loss shows.
QuantizerInput bulk_input(bool with_importance);
double bulk_margin(const std::string& type, bool with_importance);

/// Each row's groups peak at exactly one power of ten, such as quantizers take for "all zero".
QuantizerInput threshold_input(bool with_importance);

/// Weights of one sign that differ so little that a group's all fall on one level.
QuantizerInput offset_input(bool with_importance);

/// One weight in each block of 256, at every place and with either sign. A search for a block's
/// range that leaves a place out loses that weight.
QuantizerInput spike_input(bool with_importance);

/// How far the weighted error of that input may rise, as a fraction. Other rounding, as from fused
/// multiply-add, tips a quantizer's near ties. Where a few values decide the error, that moves it
/// by up to a quarter; elsewhere by under 1%.
double error_margin(const std::string& type, const std::string& name);

/// Lengthens the rows, by repeating them, if blocks of this size do not divide them. Likewise adds
/// rows, up to a multiple of `interleave`.
QuantizerInput fit_to_blocks(const QuantizerInput& input, int64_t block, int64_t interleave);

/// Patches of random patterns and magnitudes, in a random shape made of whole blocks.
QuantizerInput random_input(Random& random, int64_t block, bool needs_importance);

}  // namespace quantgate
