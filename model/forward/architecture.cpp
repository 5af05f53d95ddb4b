#include "model/forward/architecture.h"

#include <algorithm>
#include <set>

#include "base/error.h"

namespace quantgate {
namespace {

const std::set<std::string> kKeys = {"attention.head_count",
                                     "attention.head_count_kv",
                                     "attention.key_length",
                                     "attention.layer_norm_epsilon",
                                     "attention.layer_norm_rms_epsilon",
                                     "attention.value_length",
                                     "block_count",
                                     "context_length",
                                     "embedding_length",
                                     "expert_count",
                                     "expert_used_count",
                                     "feed_forward_length",
                                     "rope.dimension_count",
                                     "rope.freq_base",
                                     "vocab_size"};

const std::set<std::string> kTensors = {
    "attn_k",       "attn_norm",     "attn_output",   "attn_q",      "attn_qkv",
    "attn_v",       "ffn_down",      "ffn_down_exps", "ffn_gate",    "ffn_gate_exps",
    "ffn_gate_inp", "ffn_norm",      "ffn_up",        "ffn_up_exps", "output",
    "output_norm",  "position_embd", "rope_freqs",    "token_embd"};

bool is_known_tensor(std::string name) {
    if (name.starts_with("blk.")) {
        name.erase(0, name.find('.', 4) + 1);
    }
    const std::string stem = name.substr(0, name.find('.'));
    return kTensors.contains(stem) &&
           (name == stem + ".weight" || (name == stem + ".bias" && !stem.ends_with("_exps")));
}

}  // namespace

std::string unsupported(const Gguf& model) {
    const std::string name = model.text("general.architecture");
    if (name != "llama" && name != "qwen2" && name != "gpt2") {
        return fmt::format("the architecture '{}'", name);
    }
    for (const std::string& key : model.keys()) {
        if (key.starts_with(name + ".") &&
            (!kKeys.contains(key.substr(name.size() + 1)) || model.is_array(key))) {
            return fmt::format("the option {}", key);
        }
    }
    if (model.number(name + ".attention.key_length") !=
        model.number(name + ".attention.value_length")) {
        return "keys and values of different lengths";
    }
    for (const TensorInfo& tensor : model.tensors()) {
        if (!is_known_tensor(tensor.name)) {
            return fmt::format("the tensor {}", tensor.name);
        }
    }
    return "";
}

Architecture read_architecture(const Gguf& model) {
    const std::string name = model.text("general.architecture");
    const auto number = [&](const char* key, double fallback) {
        return model.number(name + "." + key).value_or(fallback);
    };
    const auto count = [&](const char* key, int fallback, int least) {
        const double value = number(key, fallback);
        if (!(value >= least && value <= 1 << 20)) {
            throw Error("the model's {}.{} is missing or impossible", name, key);
        }
        return static_cast<int>(value);
    };
    Architecture a{.gpt2 = name == "gpt2", .rotate_halves = name == "qwen2"};
    a.layers = count("block_count", 0, 1);
    a.heads = count("attention.head_count", 0, 1);
    a.kv_heads = count("attention.head_count_kv", a.heads, 1);
    a.head_size = count("attention.key_length", count("embedding_length", 0, 1) / a.heads, 1);
    a.rotary_size =
        a.gpt2 ? 0 : std::min(a.head_size, count("rope.dimension_count", a.head_size, 0));
    a.experts_used = count("expert_used_count", 0, 0);
    a.epsilon = static_cast<float>(
        number(a.gpt2 ? "attention.layer_norm_epsilon" : "attention.layer_norm_rms_epsilon", 1e-5));
    a.rope_base = number("rope.freq_base", 10000);
    return a;
}

}  // namespace quantgate
