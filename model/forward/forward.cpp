#include "model/forward/forward.h"

#include <fmt/format.h>

#include "model/forward/layers.h"

namespace quantgate {
namespace forward {
namespace {

Matrix embed(const Weights& weights, std::span<const Token> tokens) {
    const Architecture& a = weights.architecture();
    Matrix x(tokens.size(), weights.tensor("token_embd.weight").shape[0]);
    for (Index i = 0; i < x.rows(); ++i) {
        x.row(i) = a.embedding_scale * weights.rows("token_embd.weight", tokens[i], 1, x.cols());
    }
    if (a.gpt2) {
        x += weights.rows("position_embd.weight", 0, x.rows(), x.cols());
    }
    return x;
}

/// The states that the output matrix multiplies.
Matrix final_states(const Weights& weights, std::span<const Token> tokens, int first) {
    const Architecture& a = weights.architecture();
    Matrix x = embed(weights, tokens);
    for (size_t layer = 0; layer < a.layers.size(); ++layer) {
        const std::string block = fmt::format("blk.{}.", layer);
        const auto add = [&](const Matrix& branch, const char* norm) {
            x += a.sandwich_norms ? weights.normalize(block + norm, branch) : branch;
        };
        const Matrix normal = weights.normalize(block + "attn_norm", x);
        add(weights.has(block + "ssm_a") ? delta_net(weights, block, normal)
                                         : attention(weights, block, a.layers[layer], normal),
            "post_attention_norm");
        if (layer + 1 == a.layers.size()) {
            x = x.bottomRows(x.rows() - first).eval();  // nothing attends to the others any more
        }
        const bool renamed = !a.sandwich_norms && weights.has(block + "post_attention_norm.weight");
        add(feed_forward(
                weights, block,
                weights.normalize(block + (renamed ? "post_attention_norm" : "ffn_norm"), x)),
            "post_ffw_norm");
    }
    return weights.normalize("output_norm", x);
}

void project(const Weights& weights, const std::string& name, std::span<const float> states,
             std::vector<float>& logits) {
    const std::vector<int64_t>& shape = weights.tensor(name).shape;
    const Eigen::Map<const Matrix> x(states.data(), std::ssize(states) / shape[0], shape[0]);
    logits.resize(x.rows() * shape[1]);
    Eigen::Map<Matrix> result(logits.data(), x.rows(), shape[1]);
    weights.apply(name.substr(0, name.rfind('.')), x, result, 0);
}

}  // namespace
}  // namespace forward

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
    const forward::Matrix result =
        forward::final_states({model_, reader_, architecture_, threads_, tap}, tokens, first);
    return {result.data(), result.data() + result.size()};
}

std::vector<float> ForwardPass::logits(std::span<const Token> tokens, int first,
                                       const InputTap& tap) const {
    std::vector<float> values;
    forward::project({model_, reader_, architecture_, threads_, tap}, output_matrix(model_),
                     states(tokens, first, tap), values);
    return values;
}

std::string output_matrix(const Gguf& model) {
    return model.find("output.weight") != nullptr ? "output.weight" : "token_embd.weight";
}

void project(const Gguf& model, const WeightReader& reader, int threads,
             std::span<const float> states, std::vector<float>& logits) {
    forward::project({model, reader, {}, threads, {}}, output_matrix(model), states, logits);
}

}  // namespace quantgate
