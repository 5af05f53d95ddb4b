#include "quant/operations/reference.h"

#include <cstring>

namespace quantgate::operations {

MatrixXd decode(Ggml& ggml, const Operand& operand) {
    Eigen::MatrixXf values(operand.extent[0], operand.extent[1] * operand.extent[2]);
    ggml.decode(operand.type, operand.data.data(),
                {values.data(), static_cast<size_t>(values.size())});
    return values.cast<double>();
}

int32_t id_at(const Operand& ids, Index index) {
    int32_t id = 0;
    std::memcpy(&id, &ids.data[index * sizeof id], sizeof id);
    return id;
}

MatrixXd envelope(const MatrixXd& values, Index block) {
    MatrixXd result(values.rows(), values.cols());
    for (Index column = 0; column < values.cols(); ++column) {
        for (Index start = 0; start < values.rows(); start += block) {
            const Index length = std::min(block, values.rows() - start);
            result.col(column)
                .segment(start, length)
                .setConstant(values.col(column).segment(start, length).cwiseAbs().maxCoeff());
        }
    }
    return result;
}

double sum_error(Index terms, Arithmetic arithmetic) {
    const auto n = static_cast<double>(terms);
    return arithmetic == Arithmetic::single ? (n + 16) * kSingle : (std::sqrt(n) + 4) * kHalf;
}

MatrixXd slack(const MatrixXd& activations, Operands operands, Arithmetic arithmetic) {
    // Equal terms all round the same way, so for them half precision gets its worst case too.
    const bool alike = operands == Operands::extreme || operands == Operands::large;
    const double relative = alike && arithmetic == Arithmetic::half
                                ? static_cast<double>(activations.rows() + 16) * kHalf
                                : sum_error(activations.rows(), arithmetic);
    MatrixXd result = activations.cwiseAbs() * relative;
    if (operands == Operands::ordinary || operands == Operands::large) {
        // Half a step of the coarsest 8-bit format, and the rounding of BF16 or of an fp16 scale.
        result += envelope(activations, 256) / 254 + activations.cwiseAbs() * kBfloat;
    }
    return result;
}

void append(Expectation& to, const MatrixXd& values, const MatrixXd& tolerances) {
    to.values.insert(to.values.end(), values.data(), values.data() + values.size());
    to.tolerances.insert(to.tolerances.end(), tolerances.data(),
                         tolerances.data() + tolerances.size());
}

void append_product(Expectation& to, const Factors& factors, Index matrix, Index row) {
    const auto of = [&](const MatrixXd& all) {
        return all.middleCols(matrix * factors.rows, factors.rows).transpose();
    };
    append(to, of(factors.weights) * factors.activations.col(row),
           of(factors.sizes) * factors.slacks.col(row));
}

Factors::Factors(Ggml& ggml, const KernelCall& call, Arithmetic arithmetic)
    : rows(call.spec.shape.rows),
      weights(decode(ggml, call.operands[0])),
      sizes(envelope(weights, call.operands[0].type.block)),
      activations(decode(ggml, call.operands[1])),
      slacks(slack(activations, call.spec.operands, arithmetic)) {}

MatrixXd decoding_error(const MatrixXd& values, Index block, Arithmetic arithmetic) {
    return envelope(values, block) * (arithmetic == Arithmetic::single ? 4 * kSingle : 4 * kHalf);
}

}  // namespace quantgate::operations
