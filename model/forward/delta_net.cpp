#include <cmath>

#include "model/forward/layers.h"

namespace quantgate::forward {
namespace {

/// The products with two matrices. `names` has their fused tensor's, and then their own.
Matrix side_by_side(const Weights& weights, const std::string& block,
                    const std::array<const char*, 3>& names, const Matrix& x, Index left,
                    Index right) {
    if (weights.has(block + names[0] + ".weight")) {
        return weights.linear(block + names[0], x, left + right);
    }
    Matrix both(x.rows(), left + right);
    both << weights.linear(block + names[1], x, left), weights.linear(block + names[2], x, right);
    return both;
}

/// Each column with a short filter of its own, over the latest tokens.
Matrix convolve(const Weights& weights, const std::string& name, const Matrix& x) {
    const Index length = weights.tensor(name).shape[0];
    const Matrix taps = weights.rows(name, 0, x.cols(), length).transpose();
    Matrix result = Matrix::Zero(x.rows(), x.cols());
    for (Index token = 0; token < x.rows(); ++token) {
        for (Index back = 0; back < std::min(length, token + 1); ++back) {
            result.row(token) += taps.row(length - 1 - back).cwiseProduct(x.row(token - back));
        }
    }
    return result;
}

Eigen::RowVectorXf unit(const Eigen::RowVectorXf& vector) {
    return vector / std::sqrt(vector.squaredNorm() + 1e-6F);
}

float softplus(float x) {
    return std::max(x, 0.0F) + std::log1p(std::exp(-std::abs(x)));
}

}  // namespace

Matrix delta_net(const Weights& weights, const std::string& block, const Matrix& x) {
    const Index size = weights.tensor(block + "ssm_norm.weight").shape[0];
    const Index heads = weights.tensor(block + "ssm_a").shape[0];
    const Index key_heads = weights.architecture().recurrent_key_heads;
    const Index filtered = (2 * key_heads + heads) * size;
    const Matrix all = side_by_side(weights, block, {"attn_qkv_gate", "attn_qkv", "attn_gate"}, x,
                                    filtered, heads * size);
    const Matrix qkv = silu(convolve(weights, block + "ssm_conv1d.weight", all.leftCols(filtered)));
    const Matrix rates =
        side_by_side(weights, block, {"ssm_beta_alpha", "ssm_beta", "ssm_alpha"}, x, heads, heads);
    const Matrix steps =
        rates.rightCols(heads).rowwise() + weights.rows(block + "ssm_dt.bias", 0, 1, heads).row(0);
    const Matrix decay = weights.rows(block + "ssm_a", 0, 1, heads);

    Matrix read(x.rows(), heads * size);
    weights.parallel(heads, [&](Index head) {
        Matrix memory = Matrix::Zero(size, size);  // from keys to values
        for (Index token = 0; token < x.rows(); ++token) {
            const auto part = [&](Index index) {
                return qkv.row(token).segment(index * size, size);
            };
            const Eigen::RowVectorXf key = unit(part(key_heads + head % key_heads));
            memory *= std::exp(decay(head) * softplus(steps(token, head)));
            const Eigen::RowVectorXf surprise =
                (part(2 * key_heads + head) - key * memory) / (1 + std::exp(-rates(token, head)));
            memory.noalias() += key.transpose() * surprise;
            read.row(token).segment(head * size, size) =
                unit(part(head % key_heads)) * memory / std::sqrt(static_cast<float>(size));
        }
    });
    const Matrix gated = weights.normalize(block + "ssm_norm", read, heads)
                             .cwiseProduct(silu(all.rightCols(heads * size)));
    return weights.linear(block + "ssm_out", gated, x.cols());
}

}  // namespace quantgate::forward
