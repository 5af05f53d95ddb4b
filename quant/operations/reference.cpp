#include "quant/operations/reference.h"

#include <cstring>

namespace quantgate::operations {

MatrixXd decode(Ggml& ggml, const Operand& operand) {
    Eigen::MatrixXf values(operand.extent[0], count_of(operand.extent) / operand.extent[0]);
    ggml.decode(operand.type, operand.data.data(),
                {values.data(), static_cast<size_t>(values.size())});
    return values.cast<double>();
}

int32_t id_at(const Operand& ids, Index index) {
    int32_t id = 0;
    std::memcpy(&id, &ids.data[index * ids.type.bytes], sizeof id);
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

bool are_alike(Operands operands) {
    return operands == Operands::extreme || operands == Operands::large;
}

MatrixXd slack(const MatrixXd& activations, Operands operands, Arithmetic arithmetic) {
    if (arithmetic == Arithmetic::by_rows) {
        // Half a step for the weight. An activation's steps span its row's range, and fitting 0
        // onto one of them may cost the ends a second half.
        const Eigen::RowVectorXd steps = (activations.colwise().maxCoeff().cwiseMax(0) -
                                          activations.colwise().minCoeff().cwiseMin(0)) /
                                         255;
        return activations.cwiseAbs() *
                   (1.0 / 254 + sum_error(activations.rows(), Arithmetic::single)) +
               (activations.array() != 0).cast<double>().matrix() * steps.asDiagonal();
    }
    if (operands == Operands::sparse) {
        // Adding 0 rounds nothing. The rest is for decoding a weight, even to BF16.
        return activations.cwiseAbs() * (3 + 14) * kHalf;
    }
    // Equal terms all round the same way, so for them half precision gets its worst case too.
    const bool alike = are_alike(operands);
    const auto terms = static_cast<double>(activations.rows());
    double relative = sum_error(activations.rows(), arithmetic);
    if (alike && arithmetic == Arithmetic::half) {
        relative = (terms + 16) * kHalf;
    } else if (!alike) {
        // In a row of thousands, the worst case would excuse the loss of a whole block.
        relative = std::min(relative, 8 * (std::sqrt(terms) + 4) *
                                          (arithmetic == Arithmetic::half ? kHalf : kSingle));
    }
    if (arithmetic == Arithmetic::eight_bit) {
        // Half a step for each weight, and as much for its scale. Unlike terms mostly cancel.
        relative = (alike ? 2 : std::min(2.0, 16 / std::sqrt(terms))) / 254;
    }
    return activations.cwiseAbs() * relative + rounding_of(activations, operands);
}

/// Half a step of the coarsest 8-bit format, and the rounding of BF16 or of an fp16 scale.
MatrixXd rounding_of(const MatrixXd& activations, Operands operands) {
    if (operands != Operands::ordinary && operands != Operands::large) {
        return MatrixXd::Zero(activations.rows(), activations.cols());
    }
    return envelope(activations, 256) / 254 + activations.cwiseAbs() * kBfloat;
}

void append(Expectation& to, const MatrixXd& values, const MatrixXd& tolerances) {
    to.values.insert(to.values.end(), values.data(), values.data() + values.size());
    to.tolerances.insert(to.tolerances.end(), tolerances.data(),
                         tolerances.data() + tolerances.size());
}

MatrixXd encoding_error(Ggml& ggml, const Type& type, const MatrixXd& values) {
    const Eigen::MatrixXf floats = values.cast<float>();
    const Operand encoded{type,
                          {values.rows(), values.cols(), 1, 1},
                          ggml.encode(type, {floats.data(), static_cast<size_t>(floats.size())})};
    return (decode(ggml, encoded) - values).cwiseAbs() + envelope(values, type.block) * 4 * kHalf;
}

MatrixXd decoding_error(const MatrixXd& values, Index block, Arithmetic arithmetic) {
    return envelope(values, block) * (arithmetic == Arithmetic::single ? 4 * kSingle : 4 * kHalf);
}

}  // namespace quantgate::operations
