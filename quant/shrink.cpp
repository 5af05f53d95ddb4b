#include "quant/shrink.h"

#include <algorithm>

namespace quantgate {
namespace {

QuantizerInput crop(const QuantizerInput& input, int64_t first_row, int64_t rows,
                    int64_t first_column, int64_t columns) {
    QuantizerInput part{columns, {}, {}};
    for (int64_t row = first_row; row < first_row + rows; ++row) {
        const auto start = input.values.begin() + row * input.columns + first_column;
        part.values.insert(part.values.end(), start, start + columns);
    }
    if (!input.importance.empty()) {
        const auto start = input.importance.begin() + first_column;
        part.importance.assign(start, start + columns);
    }
    return part;
}

}  // namespace

QuantizerInput shrink(QuantizerInput input, const Type& type,
                      const std::function<bool(const QuantizerInput&)>& fails) {
    const auto adopt = [&](QuantizerInput candidate) {
        const bool failed = fails(candidate);
        if (failed) {
            input = std::move(candidate);
        }
        return failed;
    };
    for (int64_t rows = 1; rows < input.rows(); ++rows) {
        for (int64_t first = 0; first + rows <= input.rows(); ++first) {
            if (adopt(crop(input, first, rows, 0, input.columns))) {
                break;
            }
        }
    }
    for (int64_t columns = type.block; columns < input.columns; columns *= 2) {
        for (int64_t first = 0; first + columns <= input.columns; first += columns) {
            if (adopt(crop(input, 0, input.rows(), first, columns))) {
                break;
            }
        }
    }
    if (!type.needs_importance && !input.importance.empty()) {
        adopt({input.columns, input.values, {}});
    }
    const int64_t count = std::ssize(input.values);
    for (int64_t length = count; length >= std::max<int64_t>(1, count / 64); length /= 2) {
        for (int64_t first = 0; first + length <= count; first += length) {
            QuantizerInput plainer = input;
            std::fill_n(plainer.values.begin() + first, length, 0.0F);
            if (plainer.values != input.values) {
                adopt(plainer);
            }
        }
    }
    return input;
}

KernelSpec shrink(KernelSpec spec, const std::function<bool(const KernelSpec&)>& fails) {
    for (int Shape::*size :
         {&Shape::threads, &Shape::variant, &Shape::layouts, &Shape::sequences, &Shape::batches,
          &Shape::group, &Shape::tokens, &Shape::rows, &Shape::tail, &Shape::blocks}) {
        const int least = Shape().*size;
        for (int value = least; value < spec.shape.*size; value += value < 8 ? 1 : value) {
            KernelSpec smaller = spec;
            smaller.shape.*size = value;
            if (fails(smaller)) {
                spec = smaller;
            }
        }
    }
    return spec;
}

}  // namespace quantgate
