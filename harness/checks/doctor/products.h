#pragma once

// The references for matrix products and attention, whose errors follow from their terms.

#include <bit>

#include "harness/checks/doctor/node_reference.h"

namespace quantgate {

/// Empty for any other operation.
std::vector<Piece> product_pieces(const Node& node, const NodeReader& reader, const Target& target);

/// The soft maximum of the scores, beside one more that only takes its share.
Eigen::ArrayXd probabilities(const Eigen::ArrayXd& scores, double sink);

/// Whether the node uses no more than so many. A newer ggml may give further ones a meaning.
bool is_known(const Node& node, size_t operands, size_t parameters);

inline bool has_operand(const Node& node, size_t place) {
    return place < node.operands.size() && node.operands[place].type >= 0;
}

inline double real_parameter(const Node& node, size_t place) {
    return std::bit_cast<float>(node.parameters.at(place));
}

}  // namespace quantgate
