// Which architectures, options and tensors the forward pass knows.

#include <algorithm>

#include <fmt/format.h>

#include "base/text.h"
#include "model/forward/architecture.h"
#include "model/sizes.h"

namespace quantgate {
namespace {

/// Names between spaces. A tensor's name without a suffix stands for its weight and its bias.
struct Known {
    std::string keys;
    std::string tensors;

    Known operator+(const Known& other) const {
        return {keys + " " + other.keys, tensors + " " + other.tensors};
    }
};

const Known kLlama = {
    "attention.head_count attention.head_count_kv attention.key_length attention.value_length "
    "attention.layer_norm_epsilon attention.layer_norm_rms_epsilon block_count context_length "
    "embedding_length expert_count expert_used_count feed_forward_length rope.dimension_count "
    "rope.freq_base vocab_size",
    "attn_k attn_norm attn_output attn_q attn_qkv attn_v ffn_down ffn_down_exps.weight ffn_gate "
    "ffn_gate_exps.weight ffn_gate_inp ffn_norm ffn_up ffn_up_exps.weight output output_norm "
    "position_embd rope_freqs token_embd"};
const Known kScaledRotary = {
    "rope.scaling.type rope.scaling.factor rope.scaling.original_context_length "
    "rope.scaling.yarn_beta_fast rope.scaling.yarn_beta_slow rope.scaling.yarn_truncate"};
const Known kHeadNorms = {"", "attn_q_norm.weight attn_k_norm.weight"};
const Known kWindows = {
    "attention.sliding_window attention.sliding_window_pattern rope.freq_base_swa",
    "post_attention_norm.weight"};
const Known kExperts = {"expert_feed_forward_length expert_shared_feed_forward_length",
                        "ffn_gate_up_exps.weight"};
const Known kSharedExperts = {"", "ffn_gate_shexp ffn_up_shexp ffn_down_shexp"};
const Known kLatent = {
    "attention.q_lora_rank attention.kv_lora_rank attention.key_length_mla "
    "attention.value_length_mla leading_dense_block_count expert_shared_count expert_weights_scale "
    "expert_weights_norm expert_gating_func expert_group_count expert_group_used_count "
    "rope.scaling.yarn_log_multiplier nextn_predict_layers",
    "attn_q_a.weight attn_q_a_norm.weight attn_q_b.weight attn_kv_a_mqa.weight "
    "attn_kv_a_norm.weight attn_kv_b.weight attn_k_b.weight attn_v_b.weight exp_probs_b.bias"};
/// In text, all of a position's coordinates are equal, so the rotary sections change nothing.
const Known kDeltaNet = {
    "ssm.conv_kernel ssm.inner_size ssm.state_size ssm.time_step_rank ssm.group_count "
    "full_attention_interval attention.recurrent_layers rope.dimension_sections "
    "nextn_predict_layers",
    "post_attention_norm.weight attn_gate.weight attn_qkv_gate.weight ssm_conv1d.weight "
    "ssm_dt.bias "
    "ssm_a ssm_alpha.weight ssm_beta.weight ssm_beta_alpha.weight ssm_norm.weight ssm_out.weight"};

const std::map<std::string, Known> kArchitectures = {
    {"llama", kLlama},
    {"qwen2", kLlama},
    {"gpt2", kLlama},
    {"qwen3", kLlama + kScaledRotary + kHeadNorms},
    {"qwen3moe", kLlama + kScaledRotary + kHeadNorms + kExperts},
    {"qwen35", kLlama + kHeadNorms + kDeltaNet},
    {"qwen35moe", kLlama + kHeadNorms + kDeltaNet + kExperts + kSharedExperts +
                      Known{"", "ffn_gate_inp_shexp.weight"}},
    {"gemma3", kLlama + kScaledRotary + kHeadNorms + kWindows + Known{"", "post_ffw_norm.weight"}},
    {"gpt-oss", kLlama + kScaledRotary + kWindows + kExperts +
                    Known{"", "attn_sinks.weight ffn_gate_exps ffn_up_exps ffn_down_exps"}},
    {"deepseek2", kLlama + kScaledRotary + kExperts + kSharedExperts + kLatent}};

bool is_listed(const std::vector<std::string>& names, const std::string& name) {
    return std::ranges::count(names, name) > 0;
}

/// Where a file leaves open what its model does, llama.cpp guesses. The pass does not.
std::string left_open(const Gguf& model, const std::string& scaling) {
    const double gating = hyperparameter(model, "expert_gating_func").value_or(1);
    const bool biased = std::ranges::any_of(model.tensors(), [](const TensorInfo& tensor) {
        return tensor.name.ends_with("exp_probs_b.bias");
    });
    if (gating != 2 && (gating != 1 || biased || hyperparameter(model, "expert_group_count") > 1)) {
        return "its way of choosing experts";
    }
    if (scaling == "yarn" && hyperparameter(model, "attention.kv_lora_rank") &&
        !(hyperparameter(model, "rope.scaling.yarn_log_multiplier") > 0)) {
        return "YaRN without a log multiplier";
    }
    return "";
}

}  // namespace

std::string unsupported(const Gguf& model) {
    const std::string name = model.text("general.architecture");
    if (!kArchitectures.contains(name)) {
        return fmt::format("the architecture '{}'", name);
    }
    const std::vector<std::string> keys = split(kArchitectures.at(name).keys, ' ');
    const std::vector<std::string> lists = split(
        "attention.sliding_window_pattern attention.recurrent_layers rope.dimension_sections", ' ');
    for (const std::string& key : model.keys()) {
        if (const std::string own = key.substr(std::min(key.size(), name.size() + 1));
            key.starts_with(name + ".") &&
            (!is_listed(keys, own) || (model.is_array(key) && !is_listed(lists, own)))) {
            return fmt::format("the option {}", key);
        }
    }
    const std::string scaling = model.text(name + ".rope.scaling.type");
    if (!is_listed({"", "linear", "yarn"}, scaling)) {
        return fmt::format("the rotary scaling '{}'", scaling);
    }
    if (name != "deepseek2" && hyperparameter(model, "attention.key_length") !=
                                   hyperparameter(model, "attention.value_length")) {
        return "keys and values of different lengths";
    }
    const std::vector<std::string> tensors = split(kArchitectures.at(name).tensors, ' ');
    for (const TensorInfo& tensor : model.tensors()) {
        const std::string own = tensor.role();
        const std::string stem = own.substr(0, own.find('.'));
        if (!is_for_prediction(model, tensor) && !is_listed(tensors, own) &&
            !(is_listed(tensors, stem) && (own == stem + ".weight" || own == stem + ".bias"))) {
            return fmt::format("the tensor {}", tensor.name);
        }
    }
    return left_open(model, scaling);
}

}  // namespace quantgate
