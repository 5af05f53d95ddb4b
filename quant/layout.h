#pragma once

// How an operand lies in memory. llama.cpp's graphs pass views of larger tensors as often as whole
// ones.

#include "quant/ggml_api.h"

namespace quantgate {

enum class Layout {
    contiguous,
    padded,       ///< With a gap after each row and matrix, as a part of a fused projection has.
    interleaved,  ///< Its matrices take turns row by row, as the heads of a KV cache do.
};

struct Operand {
    Type type;
    Extent extent{};
    std::vector<char> data;  ///< Row after row, whatever the layout.
    Layout layout = Layout::contiguous;
};

/// The number of values in it.
int64_t count_of(const Extent& extent);

/// An operand that is not contiguous, as the tensor that it is a view of.
struct Storage {
    std::vector<char> data;
    Strides strides{};
};

/// The gaps hold other values of the operand, so that a kernel may read them but not use them.
Storage lay_out(const Operand& operand);

}  // namespace quantgate
