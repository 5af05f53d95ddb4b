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
