#include "quant/kernel_reference.h"

#include <cstring>

#include <Eigen/Core>

namespace quantgate {
namespace {

using Eigen::Index;
using Eigen::MatrixXd;  // a column holds one ggml row

constexpr double kSingle = 0x1p-24;  // unit round-offs
constexpr double kHalf = 0x1p-11;
constexpr double kBfloat = 0x1p-8;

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

/// Each value replaced by the largest size in its block. Kernels add a block's scaled integers and
/// its offset separately, so their rounding follows the block's range, not each weight.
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

/// The relative error of a sum of products. In single precision it is the worst case, a rounding
/// for each term and some for the scales. In half precision that would excuse anything, so the
/// roundings are taken to add up as a random walk does.
double sum_error(Index terms, Arithmetic arithmetic) {
    const auto n = static_cast<double>(terms);
    return arithmetic == Arithmetic::single ? (n + 16) * kSingle : (std::sqrt(n) + 4) * kHalf;
}

/// What each activation may add to a product's error, for a weight of size 1.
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

/// Matmul and expert matmul: each row of the result is one matrix times one row of activations.
Expectation products(Ggml& ggml, const KernelCall& call, Arithmetic arithmetic) {
    const Shape& shape = call.spec.shape;
    const MatrixXd weights = decode(ggml, call.operands[0]);
    const MatrixXd sizes = envelope(weights, call.operands[0].type.block);
    const MatrixXd activations = decode(ggml, call.operands[1]);
    const MatrixXd slacks = slack(activations, call.spec.operands, arithmetic);
    const bool routed = call.graph.op == Op::experts;
    const Index used = routed ? call.operands[2].extent[0] : 1;
    Expectation result;
    for (Index i = 0; i < (routed ? used * shape.tokens : activations.cols()); ++i) {
        const Index matrix = routed ? id_at(call.operands[2], i) : i / shape.tokens / shape.group;
        const Index row = routed && call.operands[1].extent[1] == 1 ? i / used : i;
        append(
            result,
            weights.middleCols(matrix * shape.rows, shape.rows).transpose() * activations.col(row),
            sizes.middleCols(matrix * shape.rows, shape.rows).transpose() * slacks.col(row));
    }
    return result;
}

/// Gather and the copies: rows move, and only a store may change their values.
Expectation moves(Ggml& ggml, const KernelCall& call, Arithmetic arithmetic) {
    const Shape& shape = call.spec.shape;
    const Operand& source = call.operands[0];
    const MatrixXd values = decode(ggml, source);
    const MatrixXd sizes = envelope(values, std::max(source.type.block, call.result_type.block));
    MatrixXd tolerances = sizes * (arithmetic == Arithmetic::single ? 4 * kSingle : 4 * kHalf);
    if (call.spec.kernel == Kernel::store) {
        // As close as the scalar encoder comes. At a tie either neighbour is, but for the rounding
        // of the fp16 scale.
        Operand encoded{call.result_type, source.extent,
                        std::vector<char>(call.result_type.size_of(values.size()))};
        const Eigen::MatrixXf floats = values.cast<float>();
        ggml.encode(encoded.type, {floats.data(), static_cast<size_t>(floats.size())},
                    encoded.data.data());
        tolerances = (decode(ggml, encoded) - values).cwiseAbs() + sizes * 4 * kHalf;
    }
    const bool gather = call.graph.op == Op::gather;
    Expectation result;
    for (Index i = 0; i < Index{shape.batches} * (gather ? shape.tokens : shape.rows); ++i) {
        const Index row = gather ? i / shape.tokens * shape.rows + id_at(call.operands[1], i)
                                 : i % shape.batches * shape.rows + i / shape.batches;
        append(result, values.col(row), tolerances.col(row));
    }
    return result;
}

Expectation attention(Ggml& ggml, const KernelCall& call, Arithmetic arithmetic) {
    const Shape& shape = call.spec.shape;
    const double scale = call.graph.scale;
    const double cap = call.graph.softcap;
    const Type& type = call.operands[1].type;
    const MatrixXd queries = decode(ggml, call.operands[0]);
    const MatrixXd slacks = slack(queries, Operands::exact, arithmetic);
    const MatrixXd keys = decode(ggml, call.operands[1]);
    const MatrixXd key_sizes = envelope(keys, type.block);
    const MatrixXd values = decode(ggml, call.operands[2]);
    // ggml's CPU kernel sums F16 values in half precision.
    const Arithmetic summing = type.id == kF16 ? Arithmetic::half : arithmetic;
    Expectation result;
    for (Index token = 0; token < shape.tokens; ++token) {
        const Index visible = std::max<Index>(1, shape.rows - shape.tokens + token + 1);
        for (Index head = 0; head < Index{shape.batches} * shape.group; ++head) {
            const Index first = head / shape.group * shape.rows;
            const Index query = head * shape.tokens + token;
            Eigen::ArrayXd scores =
                keys.middleCols(first, visible).transpose() * queries.col(query) * scale;
            if (cap > 0) {
                scores = cap * (scores / cap).tanh();
            }
            Eigen::VectorXd weights = (scores - scores.maxCoeff()).exp();
            weights /= weights.sum();
            // An error in the scores changes each weight by at most twice as large a fraction. The
            // numerator and the denominator are a sum each.
            const double score_error =
                (key_sizes.middleCols(first, visible).transpose() * slacks.col(query)).maxCoeff() *
                scale;
            const auto mixed = values.middleCols(first, visible);
            append(result, mixed * weights,
                   mixed.cwiseAbs().rowwise().maxCoeff() *
                       (2 * score_error + 2 * sum_error(visible, summing)));
        }
    }
    return result;
}

}  // namespace

Expectation expect(Ggml& ggml, const KernelCall& call, Arithmetic arithmetic) {
    switch (call.graph.op) {
        case Op::matmul:
        case Op::experts:
            return products(ggml, call, arithmetic);
        case Op::attention:
            return attention(ggml, call, arithmetic);
        default:
            return moves(ggml, call, arithmetic);
    }
}

}  // namespace quantgate
