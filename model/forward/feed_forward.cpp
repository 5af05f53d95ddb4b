#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "model/forward/layers.h"

namespace quantgate::forward {
namespace {

using Scores = Eigen::Array<float, 1, Eigen::Dynamic>;

/// In its tanh form: (1 + tanh z) / 2 is the logistic function of 2z.
Matrix gelu(const Matrix& x) {
    const float factor = 2 * std::sqrt(2 / std::numbers::pi_v<float>);
    return x.array() / (1 + (-factor * (x.array() + 0.044715F * x.array().cube())).exp());
}

Matrix gated(Activation activation, const Matrix& gate, const Matrix& up) {
    if (activation == Activation::clamped) {
        constexpr float kLimit = 7;
        return silu(gate.cwiseMin(kLimit), 1.702F).array() *
               (up.array().min(kLimit).max(-kLimit) + 1);
    }
    return up.cwiseProduct(activation == Activation::gelu ? gelu(gate) : silu(gate));
}

/// `suffix` follows ffn_up, ffn_gate and ffn_down in their names.
Matrix network(const Weights& weights, const std::string& block, const std::string& suffix,
               const Matrix& x, Index expert = 0) {
    const Architecture& a = weights.architecture();
    Matrix hidden;
    if (weights.has(block + "ffn_gate_up" + suffix + ".weight")) {
        const Matrix both = weights.linear(block + "ffn_gate_up" + suffix, x, 0, expert);
        hidden =
            gated(a.activation, both.leftCols(both.cols() / 2), both.rightCols(both.cols() / 2));
    } else {
        const Matrix up = weights.linear(block + "ffn_up" + suffix, x, 0, expert);
        hidden = a.gpt2
                     ? gelu(up)
                     : gated(a.activation,
                             weights.linear(block + "ffn_gate" + suffix, x, up.cols(), expert), up);
    }
    return weights.linear(block + "ffn_down" + suffix, hidden, x.cols(), expert);
}

/// The places of the scores, highest first.
std::vector<Index> ranked(const Scores& scores) {
    std::vector<Index> order(scores.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater(), [&](Index i) { return scores(i); });
    return order;
}

/// Rules out the experts of all but the groups whose best two score highest.
void keep_best_groups(const Routing& routing, Scores& scores) {
    const Index size = scores.size() / routing.groups;
    Scores totals(routing.groups);
    for (Index group = 0; group < routing.groups; ++group) {
        const Scores own = scores.segment(group * size, size);
        const std::vector<Index> order = ranked(own);
        totals(group) = own(order[0]) + own(order[1]);
    }
    const std::vector<Index> order = ranked(totals);
    for (Index place = routing.groups_used; place < routing.groups; ++place) {
        scores.segment(order[place] * size, size) = -INFINITY;
    }
}

/// The weight of each expert's result for one token. The bias counts only for the choice.
Scores shares_of(const Routing& routing, const Scores& logits, const Scores& bias) {
    const Scores odds = (logits - logits.maxCoeff()).exp();
    const Scores chances = routing.sigmoid ? Scores(1 / (1 + (-logits).exp())) : odds / odds.sum();
    Scores scores = routing.sigmoid ? chances + bias : logits;
    if (routing.groups > 1) {
        keep_best_groups(routing, scores);
    }
    const std::vector<Index> order = ranked(scores);
    Scores shares = Scores::Zero(logits.size());
    for (const Index expert :
         std::span(order).first(std::min<size_t>(routing.used, order.size()))) {
        shares(expert) = chances(expert);
    }
    return shares * (routing.scale / (routing.normalized ? shares.sum() + 1e-20F : 1));
}

Matrix mixture(const Weights& weights, const std::string& block, const Matrix& x) {
    const Routing& routing = weights.architecture().routing;
    Matrix shares = weights.linear(block + "ffn_gate_inp", x);
    require_fit(routing.groups == 1 || shares.cols() / routing.groups >= 2,
                block + "ffn_gate_inp.weight");
    const Matrix bias = weights.has(block + "exp_probs_b.bias")
                            ? weights.rows(block + "exp_probs_b.bias", 0, 1, shares.cols())
                            : Matrix::Zero(1, shares.cols());
    for (auto row : shares.rowwise()) {
        row = shares_of(routing, row, bias.row(0));
    }
    Matrix result = Matrix::Zero(x.rows(), x.cols());
    for (Index expert = 0; expert < shares.cols(); ++expert) {
        std::vector<Index> tokens;
        for (Index token = 0; token < x.rows(); ++token) {
            tokens.insert(tokens.end(), shares(token, expert) != 0 ? 1 : 0, token);
        }
        const Matrix fed = tokens.empty() ? Matrix()
                                          : network(weights, block, "_exps",
                                                    x(tokens, Eigen::indexing::all), expert);
        for (Index i = 0; i < fed.rows(); ++i) {
            result.row(tokens[i]) += shares(tokens[i], expert) * fed.row(i);
        }
    }
    return result;
}

Matrix shared_experts(const Weights& weights, const std::string& block, const Matrix& x) {
    Matrix result = network(weights, block, "_shexp", x);
    if (weights.has(block + "ffn_gate_inp_shexp.weight")) {
        const Matrix gate = weights.linear(block + "ffn_gate_inp_shexp", x, 1);
        result.array().colwise() /= 1 + (-gate.col(0).array()).exp();
    }
    return result;
}

}  // namespace

Matrix feed_forward(const Weights& weights, const std::string& block, const Matrix& x) {
    if (!weights.has(block + "ffn_gate_inp.weight")) {
        return network(weights, block, "", x);
    }
    Matrix result = mixture(weights, block, x);
    if (weights.has(block + "ffn_up_shexp.weight")) {
        result += shared_experts(weights, block, x);
    }
    return result;
}

}  // namespace quantgate::forward
