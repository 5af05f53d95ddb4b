#include "quant/operations/products.h"

#include <unordered_map>

namespace quantgate::operations {

Products::Rows::Rows(Ggml& ggml, const Operand& operand) {
    const Index columns = operand.extent[0];
    const Index together = operand.type.interleave;
    const size_t size = operand.type.size_of(columns * together);
    Operand few{operand.type, {columns, 0, 1, 1}, {}};
    std::unordered_map<std::string_view, Index> seen;
    for (size_t start = 0; start < operand.data.size(); start += size) {
        const std::string_view rows(&operand.data[start], size);
        const auto [entry, fresh] = seen.try_emplace(rows, few.extent[1]);
        if (fresh) {
            few.data.insert(few.data.end(), rows.begin(), rows.end());
            few.extent[1] += together;
        }
        for (Index row = 0; row < together; ++row) {
            places.push_back(entry->second + row);
        }
    }
    distinct = decode(ggml, few);
}

Products::Products(Ggml& ggml, const KernelCall& call, Arithmetic arithmetic)
    : rows_(call.operands[0].extent[1]),
      weights_(ggml, call.operands[0]),
      activations_(ggml, call.operands[1]),
      sizes_(envelope(weights_.distinct, arithmetic == Arithmetic::by_rows
                                             ? call.operands[0].extent[0]
                                             : call.operands[0].type.block)),
      products_(sizes_.cols(), activations_.distinct.cols()),
      tolerances_(MatrixXd::Constant(products_.rows(), products_.cols(), -1)) {
    const Operands operands = call.spec.operands;
    const MatrixXd& values = activations_.distinct;
    // Tensor cores multiply FP8 and FP4 weights by activations that are rounded likewise. Sparse
    // ones are exact in FP8.
    double coarse = 0;
    if (arithmetic == Arithmetic::four_bit) {
        arithmetic = Arithmetic::half;
        coarse = kFp4;
    } else if (arithmetic == Arithmetic::half && operands != Operands::sparse &&
               call.operands[0].type.id == kF8) {
        coarse = kFp8;
    }
    if (arithmetic != Arithmetic::half || operands == Operands::sparse || are_alike(operands)) {
        slacks_ = slack(values, operands, arithmetic) + values.cwiseAbs() * coarse;
        return;
    }
    // Terms of random sign keep every partial sum, and so its rounding, near that root.
    slacks_ = rounding_of(values, operands);
    walk_ = 4 * (sum_error(values.rows(), arithmetic) + coarse);
}

void Products::append(Expectation& to, Index matrix, Index row) {
    const Index right = activations_.places[row];
    for (const Index left : std::span(weights_.places).subspan(matrix * rows_, rows_)) {
        if (tolerances_(left, right) < 0) {
            products_(left, right) =
                weights_.distinct.col(left).dot(activations_.distinct.col(right));
            tolerances_(left, right) = sizes_.col(left).dot(slacks_.col(right));
            if (walk_ > 0) {
                tolerances_(left, right) +=
                    walk_ * sizes_.col(left).cwiseProduct(activations_.distinct.col(right)).norm();
            }
        }
        to.values.push_back(products_(left, right));
        to.tolerances.push_back(tolerances_(left, right));
    }
}

}  // namespace quantgate::operations
