#include <cmath>

#include "model/forward/layers.h"

namespace quantgate::forward {
namespace {

/// Heads lie side by side in each. Several queries may share one head of keys and values.
struct Heads {
    Matrix queries;
    Matrix keys;
    Matrix values;
};

class Attention {
  public:
    Attention(const Weights& weights, const std::string& block, const Reach& reach)
        : w_(weights), a_(weights.architecture()), block_(block), reach_(reach) {}

    [[nodiscard]] Matrix run(const Matrix& x) const {
        return w_.linear(block_ + "attn_output", has("attn_kv_a_mqa") ? latent(x) : grouped(x),
                         x.cols());
    }

  private:
    [[nodiscard]] Matrix grouped(const Matrix& x) const {
        const Index size = a_.head_size;
        const Index asked = a_.heads * size * (a_.gated_queries ? 2 : 1);
        const Index kept = a_.kv_heads * size;
        Heads h;
        if (has("attn_qkv")) {
            const Matrix all = w_.linear(block_ + "attn_qkv", x, asked + 2 * kept);
            h = {all.leftCols(asked), all.middleCols(asked, kept), all.rightCols(kept)};
        } else {
            h = {w_.linear(block_ + "attn_q", x, asked), w_.linear(block_ + "attn_k", x, kept),
                 w_.linear(block_ + "attn_v", x, kept)};
        }
        Matrix gates;
        if (a_.gated_queries) {
            gates = part_of_heads(h.queries, size, size);
            h.queries = part_of_heads(h.queries, 0, size);
        }
        if (has("attn_q_norm")) {
            h.queries = w_.normalize(block_ + "attn_q_norm", h.queries, a_.heads);
            h.keys = w_.normalize(block_ + "attn_k_norm", h.keys, a_.kv_heads);
        }
        rotate(h.queries, size, 0);
        rotate(h.keys, size, 0);
        Matrix mixed = attend(h);
        if (a_.gated_queries) {
            mixed.array() /= 1 + (-gates.array()).exp();
        }
        return mixed;
    }

    /// Keys and values are expanded from one short vector. Only a key's shared end is rotated.
    [[nodiscard]] Matrix latent(const Matrix& x) const {
        const Index size = a_.head_size;
        const Index rotated = Index{2} * reach_.rotary.pairs;
        const Index plain = size - rotated;
        Heads h;
        h.queries = has("attn_q_a") ? w_.linear(block_ + "attn_q_b",
                                                w_.normalize(block_ + "attn_q_a_norm",
                                                             w_.linear(block_ + "attn_q_a", x)),
                                                a_.heads * size)
                                    : w_.linear(block_ + "attn_q", x, a_.heads * size);
        const Matrix both = w_.linear(block_ + "attn_kv_a_mqa", x);
        require_fit(both.cols() > rotated && plain > 0, block_ + "attn_kv_a_mqa.weight");
        const Matrix expanded = expand(
            w_.normalize(block_ + "attn_kv_a_norm", both.leftCols(both.cols() - rotated)), plain);
        const Index each = expanded.cols() / a_.heads;
        require_fit(each > plain, block_ + "attn_kv_b.weight");
        h.keys.resize(x.rows(), a_.heads * size);
        for (Index head = 0; head < a_.heads; ++head) {
            h.keys.middleCols(head * size, size) << expanded.middleCols(head * each, plain),
                both.rightCols(rotated);
        }
        h.values = part_of_heads(expanded, plain, each - plain);
        rotate(h.queries, size, plain);
        rotate(h.keys, size, plain);
        return attend(h);
    }

    /// Each head's key, without its rotated end, and then its value.
    [[nodiscard]] Matrix expand(const Matrix& compressed, Index plain) const {
        if (has("attn_kv_b")) {
            return w_.linear(block_ + "attn_kv_b", compressed);
        }
        const Index rank = compressed.cols();
        const Index each = plain + w_.tensor(block_ + "attn_v_b.weight").shape[1];
        Matrix result(compressed.rows(), a_.heads * each);
        for (Index head = 0; head < a_.heads; ++head) {
            // It is stored the other way round, as llama.cpp applies it to the queries.
            const Matrix to_key =
                w_.rows(block_ + "attn_k_b.weight", head * rank, rank, plain).transpose();
            multiply(in(compressed), in(to_key), out(result.middleCols(head * each, plain)));
            result.middleCols(head * each + plain, each - plain) =
                w_.linear(block_ + "attn_v_b", compressed, 0, head);
        }
        return result;
    }

    [[nodiscard]] Matrix attend(const Heads& h) const {
        const Index size = a_.head_size;
        const Index tokens = h.queries.rows();
        const Index kv_heads = h.keys.cols() / size;
        const Index value_size = h.values.cols() / kv_heads;
        const Matrix transposed = h.values.transpose();
        const Matrix sinks = has("attn_sinks")
                                 ? w_.rows(block_ + "attn_sinks.weight", 0, 1, a_.heads)
                                 : Matrix::Constant(1, a_.heads, -INFINITY);
        Matrix mixed(tokens, a_.heads * value_size);
        w_.parallel(a_.heads, [&](Index head) {
            const Index shared = head * kv_heads / a_.heads;
            for (Index start = 0; start < tokens; start += kPanel) {
                const Index count = std::min(kPanel, tokens - start);
                Matrix scores(count, start + count);
                multiply(in(h.queries.block(start, head * size, count, size)),
                         in(h.keys.block(0, shared * size, scores.cols(), size)), out(scores));
                for (Index i = 0; i < count; ++i) {
                    weigh(scores.row(i), start + i, sinks(head));
                }
                multiply(in(scores),
                         in(transposed.block(shared * value_size, 0, value_size, scores.cols())),
                         out(mixed.block(start, head * value_size, count, value_size)));
            }
        });
        return mixed;
    }

    /// A softmax over the positions in sight. The sink takes its share, and has no value.
    void weigh(Eigen::Ref<Eigen::RowVectorXf> scores, Index position, float sink) const {
        const Index first =
            reach_.window > 0 ? std::max<Index>(0, position + 1 - reach_.window) : 0;
        auto seen = scores.segment(first, position + 1 - first).array();
        const float top = seen.maxCoeff();
        seen = ((seen - top) / a_.score_divisor).exp();
        seen /= seen.sum() + std::exp(sink - top / a_.score_divisor);
        scores.head(first).setZero();
        scores.tail(scores.size() - position - 1).setZero();
    }

    /// Rotates the values from `first` on in each head of that size.
    void rotate(Matrix& x, Index size, Index first) const {
        const Rotary& rotary = reach_.rotary;
        const Matrix slowing = w_.has("rope_freqs.weight")
                                   ? w_.rows("rope_freqs.weight", 0, 1, rotary.pairs)
                                   : Matrix::Ones(1, rotary.pairs);
        for (int pair = 0; pair < rotary.pairs; ++pair) {
            const double rate = rotary.rate(pair) / slowing(pair);
            for (Index position = 0; position < x.rows(); ++position) {
                const double angle = rate * static_cast<double>(position);
                const auto cosine = static_cast<float>(rotary.magnitude * std::cos(angle));
                const auto sine = static_cast<float>(rotary.magnitude * std::sin(angle));
                for (Index head = first; head < x.cols(); head += size) {
                    float& u = x(position, head + (rotary.halves ? pair : 2 * pair));
                    float& v = (&u)[rotary.halves ? rotary.pairs : 1];
                    std::tie(u, v) = std::pair(u * cosine - v * sine, u * sine + v * cosine);
                }
            }
        }
    }

    [[nodiscard]] Matrix part_of_heads(const Matrix& x, Index first, Index count) const {
        Matrix parts(x.rows(), a_.heads * count);
        for (Index head = 0; head < a_.heads; ++head) {
            parts.middleCols(head * count, count) =
                x.middleCols(head * (x.cols() / a_.heads) + first, count);
        }
        return parts;
    }

    [[nodiscard]] bool has(const char* name) const { return w_.has(block_ + name + ".weight"); }

    const Weights& w_;
    const Architecture& a_;
    const std::string& block_;
    const Reach& reach_;
};

}  // namespace

Matrix attention(const Weights& weights, const std::string& block, const Reach& reach,
                 const Matrix& x) {
    return Attention(weights, block, reach).run(x);
}

}  // namespace quantgate::forward
