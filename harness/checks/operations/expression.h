#pragma once

// The expressions of model/catalog/operations.toml, which says how they are written.

#include "harness/worker/protocol.h"

namespace quantgate {

/// One way to make an expression's operands.
struct OperandForm {
    std::array<int, 4> sizes{};  ///< For the letters N, R, H and B.
    int type = kF32;             ///< Of the free operands.
    /// An expression that each free operand `{0}` goes through. Its sizes are `{1}`, and `{2}` has
    /// the strides that it would have with three more values in each row. `{3}` has its own
    /// strides, and `{4}` the number of its values.
    std::string layout = "{0}";
    bool variable = false;
};

std::vector<protocol::Evaluate::Term> terms_of(const std::string& expression,
                                               const OperandForm& operands);

}  // namespace quantgate
