#include "model/forward/architecture.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "model/sizes.h"

namespace quantgate {
namespace {

/// Gemma 3's files do not state the scale of its scores, and only its 27B size has another.
constexpr int kLayersOfGemma27b = 62;

class ArchitectureReader {
  public:
    explicit ArchitectureReader(const Gguf& model)
        : model_(model), name_(model.text("general.architecture")) {}

    [[nodiscard]] Architecture read() const {
        const bool gemma = name_ == "gemma3";
        Architecture a{.gpt2 = name_ == "gpt2",
                       .gated_queries = name_.starts_with("qwen35"),
                       .sandwich_norms = gemma};
        a.activation = a.gpt2 || gemma      ? Activation::gelu
                       : name_ == "gpt-oss" ? Activation::clamped
                                            : Activation::silu;
        const int width = count("embedding_length", 0, 1);
        const int all_layers = count("block_count", 0, 1);
        const int layers = std::max(1, all_layers - count("nextn_predict_layers", 0, 0));
        a.heads = count("attention.head_count", 0, 1);
        a.kv_heads = count("attention.head_count_kv", a.heads, 1);
        a.head_size =
            count("attention.key_length_mla", count("attention.key_length", width / a.heads, 1), 1);
        a.recurrent_key_heads = count("ssm.group_count", 1, 1);
        a.embedding_scale = gemma ? std::sqrt(static_cast<float>(width)) : 1;
        a.epsilon = static_cast<float>(number(
            a.gpt2 ? "attention.layer_norm_epsilon" : "attention.layer_norm_rms_epsilon", 1e-5));
        a.routing = routing();

        const Rotary full = rotary(a.head_size);
        // DeepSeek's YaRN sharpens whole scores, and not only their rotated part.
        const auto sharpening = static_cast<float>(
            1 + number("rope.scaling.yarn_log_multiplier", 0) * std::log(full.slowing));
        const int scaled_by = gemma && layers == kLayersOfGemma27b ? width / a.heads : a.head_size;
        a.score_divisor = std::sqrt(static_cast<float>(scaled_by)) / (sharpening * sharpening);

        Rotary near = gemma ? Rotary{full.pairs, full.halves} : full;
        near.base = number("rope.freq_base_swa", near.base);
        const int window = count("attention.sliding_window", 0, 0);
        for (int layer = 0; layer < layers; ++layer) {
            a.layers.push_back(window > 0 && slides(layer) ? Reach{window, near} : Reach{0, full});
        }
        return a;
    }

  private:
    [[nodiscard]] Rotary rotary(int head_size) const {
        const int size = std::min(head_size, count("rope.dimension_count", head_size, 0));
        const double factor = number("rope.scaling.factor", 0);
        Rotary rotary{.pairs = name_ == "gpt2" ? 0 : size / 2,
                      .halves = name_ != "llama" && name_ != "deepseek2",
                      .base = number("rope.freq_base", 10000),
                      .slowing = factor > 0 ? factor : 1};
        if (model_.text(name_ + ".rope.scaling.type") == "yarn") {
            rotary.yarn = {
                number("rope.scaling.original_context_length", trained_context_of(model_)),
                number("rope.scaling.yarn_beta_fast", 32), number("rope.scaling.yarn_beta_slow", 1),
                number("rope.scaling.yarn_truncate", 1) != 0};
            rotary.magnitude = name_ == "deepseek2" ? 1 : 1 + 0.1 * std::log(rotary.slowing);
        }
        return rotary;
    }

    [[nodiscard]] Routing routing() const {
        const double scale = number("expert_weights_scale", 0);
        const int groups = std::max(1, count("expert_group_count", 1, 0));
        return {.used = count("expert_used_count", 0, 0),
                .sigmoid = number("expert_gating_func", 1) == 2,
                .normalized = number("expert_weights_norm", name_ == "deepseek2" ? 0 : 1) != 0,
                .scale = static_cast<float>(scale != 0 ? scale : 1),
                .groups = groups,
                .groups_used = count("expert_group_used_count", groups, 0)};
    }

    /// The pattern is a flag for each layer, or a period whose last layer sees everything.
    [[nodiscard]] bool slides(int layer) const {
        const char* const pattern = "attention.sliding_window_pattern";
        if (const std::vector<double> flags = model_.numbers(name_ + "." + pattern);
            !flags.empty()) {
            return layer < std::ssize(flags) && flags[layer] != 0;
        }
        const int period = count(pattern, name_ == "gemma3" ? 6 : 2, 0);
        return period == 0 || layer % period < period - 1;
    }

    [[nodiscard]] double number(const char* key, double fallback) const {
        return hyperparameter(model_, key).value_or(fallback);
    }

    [[nodiscard]] int count(const char* key, int fallback, int least) const {
        const double value = number(key, fallback);
        if (!(value >= least && value <= 1 << 20)) {
            throw Error("the model's {}.{} is missing or impossible", name_, key);
        }
        return static_cast<int>(value);
    }

    const Gguf& model_;
    std::string name_;
};

}  // namespace

Architecture read_architecture(const Gguf& model) {
    return ArchitectureReader(model).read();
}

}  // namespace quantgate
