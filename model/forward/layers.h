#pragma once

// The branches of a layer. Each takes the prefix of its tensors' names, and normalised states.

#include "model/forward/weights.h"

namespace quantgate::forward {

Matrix attention(const Weights& weights, const std::string& block, const Reach& reach,
                 const Matrix& x);

/// The gated delta rule, which stands in for attention in a recurrent layer.
Matrix delta_net(const Weights& weights, const std::string& block, const Matrix& x);

/// Dense, or with experts.
Matrix feed_forward(const Weights& weights, const std::string& block, const Matrix& x);

}  // namespace quantgate::forward
