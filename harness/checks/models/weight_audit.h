#pragma once

#include <bitset>
#include <set>
#include <span>

#include "model/gguf.h"
#include "quant/ggml_api.h"

namespace quantgate {

/// Holds a tensor, each of its experts and each stretch of its rows to the error that its type
/// should have.
class WeightAudit {
  public:
    WeightAudit(const TensorInfo& tensor, const Type& type, const Type& original_type);

    /// Give it each row in turn.
    void take(std::span<const float> original, std::span<const float> decoded);

    /// What is wrong with it, as in "has zeros in rows 4-7". Empty if nothing is.
    [[nodiscard]] std::string finding() const;

  private:
    /// Means of squares.
    struct Power {
        double signal = 0;
        double noise = 0;
    };
    static constexpr int kBlock = 32;
    struct Suspect {
        int row = 0;
        Power power;
        bool zeros = false;
        /// If its error is that of one block with too large a scale: where that starts, and which
        /// of its weights are right all the same.
        int64_t block = 0;
        std::bitset<kBlock> right;
    };

    [[nodiscard]] Suspect suspect_at(std::span<const float> original,
                                     std::span<const float> decoded, int64_t start,
                                     Power power) const;
    void excuse_sacrifices();
    [[nodiscard]] std::string place_of(const std::set<int>& rows) const;

    int64_t rows_;      ///< In one matrix.
    double usual_;      ///< The error, as a fraction of the weights' size.
    double faintest_;   ///< Half-precision scales may lose so much of any weight.
    bool may_stretch_;  ///< Its blocks have offsets, and so can be stretched around any weight.
    int taken_ = 0;
    std::vector<Power> matrices_;
    std::vector<Suspect> suspects_;
    std::vector<float> column_noise_;  ///< Sums over the rows of the matrix in hand.
};

}  // namespace quantgate
