#include "harness/checks/doctor/products.h"

#include <algorithm>
#include <cmath>

#include "quant/operations/reference.h"

namespace quantgate {
namespace {

using Eigen::ArrayXd;
using Eigen::ArrayXXf;
using Eigen::Index;
using operations::kBfloat;
using operations::kHalf;

constexpr int64_t kSampledTokens = 48;
constexpr int64_t kRowsTogether = 32;
constexpr int64_t kMostRuns = 8;  ///< Of those rows, in a matrix. An expert has a quarter of them.
/// Below this, half precision loses digits, or a GPU takes a value for 0.
constexpr double kFaint = 2e-5;

/// The relative error of a term or a result. Roundings in half precision add up as a random walk.
double term_error(const Node& node, const Target& target, int64_t terms) {
    return kBfloat + (!node.on_cpu || target.sums_f16_in_half ? std::sqrt(terms) * kHalf : 0);
}

/// Of each activation, as a kernel converts it for weights of that type.
ArrayXd variances(const ArrayXd& x, const Type& weights, double relative, const Target& target) {
    const bool four_bits = target.has_fp4_cores && weights.name.ends_with("fp4");
    ArrayXd all = ((relative + (weights.id == kF8 ? operations::kFp8 / 2 : 0)) * x).square() +
                  kFaint * kFaint;
    const Index block = target.has_kleidiai ? x.size() : 256;
    for (Index start = 0; weights.is_quantized() && start < x.size(); start += block) {
        const Index count = std::min(block, x.size() - start);
        const double step = x.segment(start, count).abs().maxCoeff() / (four_bits ? 6 : 127);
        all.segment(start, count) += step * step / 12;
    }
    return all;
}

std::vector<Piece> matrix_pieces(const Node& node, const NodeReader& reader, const Target& target) {
    const NodeTensor& weights = node.operands[0];
    const Extent& extent = node.result.extent;
    const bool routed = has_operand(node, 2);
    std::map<RowIndex, std::vector<RowIndex>> by_matrix;
    for (const RowIndex& at : some_rows(extent, kSampledTokens)) {
        by_matrix[routed ? RowIndex{0, static_cast<int64_t>(
                                           reader.value(node.operands[2], at[0], {at[1]}))}
                         : RowIndex{0, at[1] * weights.extent[2] / extent[2],
                                    at[2] * weights.extent[3] / extent[3]}]
            .push_back(at);
    }
    const double relative = term_error(node, target, weights.extent[0]);
    const int64_t runs = (extent[0] + kRowsTogether - 1) / kRowsTogether;
    std::vector<Piece> pieces;
    for (const auto& [matrix, rows] : by_matrix) {
        Eigen::MatrixXf inputs(weights.extent[0], rows.size());
        Eigen::MatrixXf spreads(inputs.rows(), inputs.cols());
        for (Index i = 0; i < inputs.cols(); ++i) {
            const ArrayXd x = reader.row(node.operands[1], rows[i]);
            inputs.col(i) = x.cast<float>();
            spreads.col(i) = variances(x, reader.type(weights), relative, target).cast<float>();
        }
        for (const RowIndex& run :
             some_rows({1, matrix[1] < 0 ? 0 : runs, 1, 1}, kMostRuns / (routed ? 4 : 1))) {
            const int64_t first = run[0] * kRowsTogether;
            const ArrayXXf own = reader.rows(weights, {first, matrix[1], matrix[2]},
                                             std::min(kRowsTogether, extent[0] - first));
            const ArrayXXf sums = own.matrix().transpose() * inputs;
            const ArrayXXf spread = own.square().matrix().transpose() * spreads;
            for (Index i = 0; i < inputs.cols(); ++i) {
                const ArrayXd values = sums.col(i).cast<double>();
                pieces.push_back(
                    {rows[i], first, values,
                     (spread.col(i).cast<double>() + (relative * values).square()).sqrt() +
                         kFaint});
            }
        }
    }
    return pieces;
}

Piece attention_piece(const Node& node, const NodeReader& reader, const Target& target,
                      const RowIndex& at) {
    const auto [head, token, sequence] = at;
    const std::vector<NodeTensor>& in = node.operands;
    const ArrayXd query = reader.row(in[0], {token, head, sequence});
    const ArrayXd mask = has_operand(node, 3) ? reader.row(in[3], {token, head, sequence})
                                              : ArrayXd::Zero(in[1].extent[1]);
    Index seen = mask.size();
    while (seen > 1 && std::isinf(mask[seen - 1])) {
        --seen;
    }
    const auto rows_of = [&](const NodeTensor& cache) -> Eigen::ArrayXXd {
        return reader
            .rows(cache,
                  {0, at[0] * cache.extent[2] / in[0].extent[2],
                   at[2] * cache.extent[3] / in[0].extent[3]},
                  seen)
            .cast<double>();
    };
    const Eigen::ArrayXXd keys = rows_of(in[1]);
    const Eigen::ArrayXXd values = rows_of(in[2]);
    const double scale = real_parameter(node, 0);
    ArrayXd scores = scale * (keys.colwise() * query).colwise().sum().transpose();
    const ArrayXd score_spreads =
        scale * scale *
            (keys.square().colwise() * variances(query, reader.type(in[1]),
                                                 in[1].type == kBf16 ? kBfloat : 2 * kHalf, target))
                .colwise()
                .sum()
                .transpose() +
        (!node.on_cpu || target.sums_f16_in_half ? 2 * kHalf * scores : 0 * scores).square();
    if (const double cap = real_parameter(node, 2); cap != 0) {
        scores = cap * (scores / cap).tanh();
    }
    const ArrayXd shares = probabilities(
        scores + mask.head(seen), has_operand(node, 4) ? reader.value(in[4], head, {}) : -HUGE_VAL);
    const ArrayXd result = values.matrix() * shares.matrix();
    // Even the CPU sums the values in half precision.
    const double relative = kBfloat + std::sqrt(seen) * kHalf;
    const ArrayXd spread =
        ((values.colwise() - result).square().matrix() * (shares.square() * score_spreads).matrix())
            .array() +
        relative * relative * (values.square().matrix() * shares.matrix()).array();
    return {at, 0, result, spread.sqrt() + kFaint};
}

}  // namespace

ArrayXd probabilities(const ArrayXd& scores, double sink) {
    const double top = std::max(scores.maxCoeff(), sink);
    const ArrayXd powers = (scores - top).unaryExpr([](double x) { return std::exp(x); });
    return powers / (powers.sum() + std::exp(sink - top));
}

bool is_known(const Node& node, size_t operands, size_t parameters) {
    return node.operands.size() <= operands &&
           std::ranges::all_of(std::span(node.parameters).subspan(parameters), std::logical_not());
}

std::vector<Piece> product_pieces(const Node& node, const NodeReader& reader,
                                  const Target& target) {
    // Their parameters only hint at precision.
    if ((node.kind == "MUL_MAT" && is_known(node, 2, 4)) ||
        (node.kind == "MUL_MAT_ID" && is_known(node, 3, 4))) {
        return matrix_pieces(node, reader, target);
    }
    std::vector<Piece> pieces;
    if (node.kind == "FLASH_ATTN_EXT" && is_known(node, 5, 5) && real_parameter(node, 1) == 0) {
        for (const RowIndex& at : some_rows(node.result.extent, kSampledTokens)) {
            pieces.push_back(attention_piece(node, reader, target, at));
        }
    }
    return pieces;
}

}  // namespace quantgate
