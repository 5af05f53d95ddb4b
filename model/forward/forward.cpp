#include "model/forward/forward.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <future>
#include <numbers>
#include <numeric>

#include <Eigen/Core>

#include "base/error.h"
#include "model/forward/multiply.h"

namespace quantgate {
namespace {

using Eigen::Index;
using Matrix =
    Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;  // a row a token

/// Rows of weights, or queries, in one piece of work. Fixed, so that threads change no sum.
constexpr Index kPanel = 128;

template <typename Block> Strided<const float> in(const Block& m) {
    return {m.data(), m.rows(), m.cols(), m.outerStride()};
}

template <typename Block> Strided<float> out(Block&& m) {
    return {m.data(), m.rows(), m.cols(), m.outerStride()};
}

std::span<float> all(Matrix& m) {
    return {m.data(), static_cast<size_t>(m.size())};
}

/// One evaluation, in the order in which it runs.
class Evaluation {
  public:
    Evaluation(const Gguf& model, const WeightReader& reader, const Architecture& architecture,
               int threads, const InputTap& tap)
        : model_(model), reader_(reader), a_(architecture), threads_(threads), tap_(tap) {}

    /// The states that the output matrix multiplies.
    [[nodiscard]] Matrix run(std::span<const Token> tokens, int first) const {
        Matrix x = embed(tokens);
        for (int layer = 0; layer < a_.layers; ++layer) {
            const std::string block = fmt::format("blk.{}.", layer);
            x += attention(block, normalize(block + "attn_norm", x));
            if (layer == a_.layers - 1) {
                x = x.bottomRows(x.rows() - first)
                        .eval();  // nothing attends to the others any more
            }
            const Matrix normal = normalize(block + "ffn_norm", x);
            x += has(block + "ffn_gate_inp.weight") ? mixture(block, normal)
                                                    : feed_forward(block, "", normal, 0);
        }
        return normalize("output_norm", x);
    }

    void project(std::span<const float> states, std::vector<float>& logits) const {
        const TensorInfo& weights = tensor(output_matrix(model_));
        const Eigen::Map<const Matrix> x(states.data(), std::ssize(states) / weights.shape[0],
                                         weights.shape[0]);
        logits.resize(x.rows() * weights.shape[1]);
        Eigen::Map<Matrix> result(logits.data(), x.rows(), weights.shape[1]);
        apply(weights.name.substr(0, weights.name.rfind('.')), x, result, 0);
    }

  private:
    [[nodiscard]] Matrix embed(std::span<const Token> tokens) const {
        const TensorInfo& table = tensor("token_embd.weight");
        Matrix x(tokens.size(), table.shape[0]);
        for (Index i = 0; i < x.rows(); ++i) {
            x.row(i) = rows(table, tokens[i], 1, x.cols());
        }
        if (a_.gpt2) {
            x += rows(tensor("position_embd.weight"), 0, x.rows(), x.cols());
        }
        return x;
    }

    [[nodiscard]] Matrix normalize(const std::string& name, Matrix x) const {
        const Matrix gain = rows(tensor(name + ".weight"), 0, 1, x.cols());
        for (auto row : x.rowwise()) {
            row.array() -= a_.gpt2 ? row.mean() : 0;
            row.array() *=
                gain.array() /
                std::sqrt(row.squaredNorm() / static_cast<float>(row.size()) + a_.epsilon);
        }
        add_bias(name, x);
        return x;
    }

    [[nodiscard]] Matrix attention(const std::string& block, const Matrix& x) const {
        const Index size = a_.head_size;
        const Index keys = a_.heads * size;  // where keys and values start among the columns
        const Index values = keys + a_.kv_heads * size;
        Matrix qkv(x.rows(), values + a_.kv_heads * size);
        if (has(block + "attn_qkv.weight")) {
            qkv = linear(block + "attn_qkv", x, qkv.cols());
        } else {
            qkv.leftCols(keys) = linear(block + "attn_q", x, keys);
            qkv.middleCols(keys, values - keys) = linear(block + "attn_k", x, values - keys);
            qkv.rightCols(values - keys) = linear(block + "attn_v", x, values - keys);
        }
        rotate(qkv, a_.heads + a_.kv_heads);
        const Matrix transposed = qkv.rightCols(values - keys).transpose();

        Matrix mixed(x.rows(), keys);
        parallel(a_.heads, [&](Index head) {
            const Index shared = head * a_.kv_heads / a_.heads * size;
            for (Index start = 0; start < x.rows(); start += kPanel) {
                const Index count = std::min(kPanel, x.rows() - start);
                Matrix scores(count, start + count);
                multiply(in(qkv.block(start, head * size, count, size)),
                         in(qkv.block(0, keys + shared, scores.cols(), size)), out(scores));
                for (Index i = 0; i < count; ++i) {
                    auto past = scores.row(i).head(start + i + 1).array();
                    past = ((past - past.maxCoeff()) / std::sqrt(static_cast<float>(size))).exp();
                    past /= past.sum();
                    scores.row(i).tail(count - i - 1).setZero();
                }
                multiply(in(scores), in(transposed.block(shared, 0, size, scores.cols())),
                         out(mixed.block(start, head * size, count, size)));
            }
        });
        return linear(block + "attn_output", mixed, x.cols());
    }

    /// Rotary embedding of the first `heads` heads.
    void rotate(Matrix& x, Index heads) const {
        const Index pairs = a_.rotary_size / 2;
        const Matrix slowing = has("rope_freqs.weight")
                                   ? rows(tensor("rope_freqs.weight"), 0, 1, pairs)
                                   : Matrix::Ones(1, pairs);
        for (Index pair = 0; pair < pairs; ++pair) {
            const double rate =
                std::pow(a_.rope_base, -static_cast<double>(pair) / static_cast<double>(pairs)) /
                slowing(pair);
            for (Index position = 0; position < x.rows(); ++position) {
                const auto cosine =
                    static_cast<float>(std::cos(rate * static_cast<double>(position)));
                const auto sine =
                    static_cast<float>(std::sin(rate * static_cast<double>(position)));
                for (Index head = 0; head < heads; ++head) {
                    float& u =
                        x(position, head * a_.head_size + (a_.rotate_halves ? pair : 2 * pair));
                    float& v = (&u)[a_.rotate_halves ? pairs : 1];
                    std::tie(u, v) = std::pair(u * cosine - v * sine, u * sine + v * cosine);
                }
            }
        }
    }

    [[nodiscard]] Matrix feed_forward(const std::string& block, const std::string& suffix,
                                      const Matrix& x, Index expert) const {
        Matrix up = linear(block + "ffn_up" + suffix, x, 0, expert);
        auto hidden = up.array();
        if (a_.gpt2) {
            // GELU in its tanh form: (1 + tanh z) / 2 is the logistic function of 2z.
            const float factor = 2 * std::sqrt(2 / std::numbers::pi_v<float>);
            hidden /= 1 + (-factor * (hidden + 0.044715F * hidden.cube())).exp();
        } else {
            const Matrix gate = linear(block + "ffn_gate" + suffix, x, up.cols(), expert);
            hidden *= gate.array() / (1 + (-gate.array()).exp());
        }
        return linear(block + "ffn_down" + suffix, up, x.cols(), expert);
    }

    /// Mixtral's routing: a softmax over each token's best experts.
    [[nodiscard]] Matrix mixture(const std::string& block, const Matrix& x) const {
        const Matrix scores = linear(block + "ffn_gate_inp", x);
        Matrix shares = Matrix::Zero(scores.rows(), scores.cols());
        std::vector<Index> order(scores.cols());
        for (Index token = 0; token < x.rows(); ++token) {
            std::iota(order.begin(), order.end(), 0);
            std::ranges::stable_sort(order, std::greater(),
                                     [&](Index expert) { return scores(token, expert); });
            for (const Index expert :
                 std::span(order).first(std::min<size_t>(a_.experts_used, order.size()))) {
                shares(token, expert) = std::exp(scores(token, expert) - scores(token, order[0]));
            }
            shares.row(token) /= shares.row(token).sum();
        }
        Matrix result = Matrix::Zero(x.rows(), x.cols());
        for (Index expert = 0; expert < scores.cols(); ++expert) {
            std::vector<Index> tokens;
            for (Index token = 0; token < x.rows(); ++token) {
                tokens.insert(tokens.end(), shares(token, expert) != 0 ? 1 : 0, token);
            }
            const Matrix fed = tokens.empty()
                                   ? Matrix()
                                   : feed_forward(block, "_exps", x(tokens, Eigen::all), expert);
            for (Index i = 0; i < fed.rows(); ++i) {
                result.row(tokens[i]) += shares(tokens[i], expert) * fed.row(i);
            }
        }
        return result;
    }

    /// x times a weight matrix, plus its bias if it has one. `width` is checked, unless it is 0.
    [[nodiscard]] Matrix linear(const std::string& name, const Matrix& x, Index width = 0,
                                Index expert = 0) const {
        const TensorInfo& weights = tensor(name + ".weight");
        Matrix result(x.rows(), weights.shape[1]);
        require(weights, weights.shape[0] == x.cols() && expert < weights.shape[2] &&
                             (width == 0 || width == result.cols()));
        apply(name, x, result, expert);
        return result;
    }

    template <typename Input, typename Output>
    void apply(const std::string& name, const Input& x, Output& result, Index expert) const {
        const TensorInfo& weights = tensor(name + ".weight");
        if (tap_ && weights.shape[2] == 1) {
            tap_(weights.name, {x.data(), static_cast<size_t>(x.size())});
        }
        parallel((result.cols() + kPanel - 1) / kPanel, [&](Index panel) {
            const Index count = std::min(kPanel, result.cols() - panel * kPanel);
            multiply(in(x),
                     in(rows(weights, expert * result.cols() + panel * kPanel, count, x.cols())),
                     out(result.middleCols(panel * kPanel, count)));
        });
        add_bias(name, result);
    }

    template <typename Output> void add_bias(const std::string& name, Output& x) const {
        if (const TensorInfo* bias = model_.find(name + ".bias")) {
            x.rowwise() += rows(*bias, 0, 1, x.cols()).row(0);
        }
    }

    [[nodiscard]] Matrix rows(const TensorInfo& from, Index first, Index count,
                              Index columns) const {
        require(from, from.shape[0] == columns && (first + count) * columns <= from.elements);
        Matrix values(count, columns);
        reader_(from, first * columns, all(values));
        return values;
    }

    void parallel(Index count, const std::function<void(Index)>& work) const {
        std::atomic<Index> next = 0;
        const auto drain = [&] {
            for (Index i = next++; i < count; i = next++) {
                work(i);
            }
        };
        std::vector<std::future<void>> helpers;  // they carry a reader's exception back
        while (std::ssize(helpers) + 1 < std::min<Index>(threads_, count)) {
            helpers.push_back(std::async(std::launch::async, drain));
        }
        drain();
        std::ranges::for_each(helpers, &std::future<void>::get);
    }

    [[nodiscard]] bool has(const std::string& name) const { return model_.find(name) != nullptr; }

    [[nodiscard]] const TensorInfo& tensor(const std::string& name) const {
        if (!has(name)) {
            throw Error("the model lacks the tensor {}", name);
        }
        return *model_.find(name);
    }

    static void require(const TensorInfo& tensor, bool fits) {
        if (!fits) {
            throw Error("the shape of {} does not fit the model's hyperparameters", tensor.name);
        }
    }

    const Gguf& model_;
    const WeightReader& reader_;
    const Architecture& a_;
    int threads_;
    const InputTap& tap_;
};

}  // namespace

WeightReader float_reader(const Gguf& model) {
    return [&model](const TensorInfo& tensor, int64_t first, std::span<float> values) {
        model.read_floats(tensor, first, values);
    };
}

ForwardPass::ForwardPass(const Gguf& model, WeightReader reader, int threads)
    : model_(model),
      reader_(std::move(reader)),
      architecture_(read_architecture(model)),
      threads_(threads) {}

std::vector<float> ForwardPass::states(std::span<const Token> tokens, int first,
                                       const InputTap& tap) const {
    const Matrix result =
        Evaluation(model_, reader_, architecture_, threads_, tap).run(tokens, first);
    return {result.data(), result.data() + result.size()};
}

std::vector<float> ForwardPass::logits(std::span<const Token> tokens, int first,
                                       const InputTap& tap) const {
    std::vector<float> values;
    Evaluation(model_, reader_, architecture_, threads_, tap)
        .project(states(tokens, first, tap), values);
    return values;
}

std::string output_matrix(const Gguf& model) {
    return model.find("output.weight") != nullptr ? "output.weight" : "token_embd.weight";
}

void project(const Gguf& model, const WeightReader& reader, int threads,
             std::span<const float> states, std::vector<float>& logits) {
    Evaluation(model, reader, {}, threads, {}).project(states, logits);
}

}  // namespace quantgate
