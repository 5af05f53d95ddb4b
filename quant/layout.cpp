#include "quant/layout.h"

#include <algorithm>

namespace quantgate {

int64_t count_of(const Extent& extent) {
    return extent[0] * extent[1] * extent[2] * extent[3];
}

Storage lay_out(const Operand& operand) {
    const auto [columns, rows, matrices, sequences] = operand.extent;
    const Type& type = operand.type;
    const auto row = static_cast<int64_t>(type.size_of(columns));
    Storage storage;
    auto& [row_stride, matrix_stride, sequence_stride] = storage.strides;
    if (operand.layout == Layout::padded) {
        row_stride = row + static_cast<int64_t>(type.size_of(std::max<int64_t>(type.block, 32)));
        matrix_stride = row_stride * (rows + 1);
        sequence_stride = matrix_stride * (matrices + 1);
    } else {
        matrix_stride = row;
        row_stride = row * matrices;
        sequence_stride = row_stride * (rows + 3);
    }
    storage.data.assign(operand.data.begin() + type.bytes, operand.data.end());
    while (std::ssize(storage.data) < sequence_stride * sequences) {
        storage.data.insert(storage.data.end(), operand.data.begin(), operand.data.end());
    }
    storage.data.resize(sequence_stride * sequences);
    for (int64_t i = 0; i < rows * matrices * sequences; ++i) {
        std::copy_n(operand.data.begin() + i * row, row,
                    storage.data.begin() + i % rows * row_stride +
                        i / rows % matrices * matrix_stride +
                        i / rows / matrices * sequence_stride);
    }
    return storage;
}

}  // namespace quantgate
