#include "model/sizes.h"

#include <algorithm>

namespace quantgate {

std::optional<double> hyperparameter(const Gguf& model, const std::string& name) {
    return model.number(model.text("general.architecture") + "." + name);
}

size_t vocabulary_of(const Gguf& model) {
    return static_cast<size_t>(
        std::clamp(model.number("tokenizer.ggml.tokens").value_or(0), 0.0, 1e9));
}

double megaweights_of(const Gguf& model) {
    double sum = 0;
    for (const TensorInfo& tensor : model.tensors()) {
        sum += static_cast<double>(tensor.elements) / 1e6;
    }
    return sum;
}

double trained_context_of(const Gguf& model) {
    return hyperparameter(model, "context_length").value_or(512);
}

bool has_learned_positions(const Gguf& model) {
    return model.find("position_embd.weight") != nullptr;
}

bool is_projector(const Gguf& model) {
    return model.text("general.architecture") == "clip";
}

bool is_encoder(const Gguf& model) {
    const std::string architecture = model.text("general.architecture");
    // A diffusion model is not causal either, but has logits.
    return is_projector(model) || hyperparameter(model, "pooling_type") > 0 ||
           architecture.ends_with("embedding") || architecture.ends_with("encoder") ||
           architecture.find("bert") != std::string::npos;
}

int pooling_of(const Gguf& model) {
    const double named = hyperparameter(model, "pooling_type").value_or(0);
    return named >= 1 && named <= kRankPooling ? static_cast<int>(named)
           : model.find("cls.weight") != nullptr || model.find("cls.output.weight") != nullptr
               ? kRankPooling
               : kMeanPooling;
}

bool has_quantized_tensors(const Gguf& model) {
    return std::ranges::any_of(model.tensors(), [](const TensorInfo& tensor) {
        return !tensor.is_float() && !tensor.is_integer();
    });
}

bool is_for_prediction(const Gguf& model, const TensorInfo& tensor) {
    const double extra = hyperparameter(model, "nextn_predict_layers").value_or(0);
    return extra > 0 && tensor.layer() >= hyperparameter(model, "block_count").value_or(0) - extra;
}

}  // namespace quantgate
