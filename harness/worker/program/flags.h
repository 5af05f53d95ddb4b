#pragma once

// What llama.cpp's own flags set.

#include <algorithm>
#include <cstring>
#include <list>

#include "harness/worker/program/adapter.h"
#include "llama.h"

namespace quantgate::adapter {

#ifndef QUANTGATE_IK_LLAMA

/// Its place among the words.
inline int choice_of(const std::string& word, std::initializer_list<std::string_view> words) {
    return static_cast<int>(std::ranges::find(words, word) - words.begin());
}

inline llama_model_kv_override override_of(const std::string& word) {
    llama_model_kv_override key{};
    const size_t equals = word.find('=');
    const size_t colon = word.find(':', equals);
    const std::string value = word.substr(colon + 1);
    word.copy(key.key, equals);
    key.tag = static_cast<llama_model_kv_override_type>(
        choice_of(word.substr(equals + 1, colon - equals - 1), {"int", "float", "bool", "str"}));
    if (key.tag == LLAMA_KV_OVERRIDE_TYPE_INT) {
        key.val_i64 = std::strtoll(value.c_str(), nullptr, 10);
    } else if (key.tag == LLAMA_KV_OVERRIDE_TYPE_FLOAT) {
        key.val_f64 = std::strtod(value.c_str(), nullptr);
    } else if (key.tag == LLAMA_KV_OVERRIDE_TYPE_BOOL) {
        key.val_bool = value == "true";
    } else {
        std::strncpy(key.val_str, value.c_str(), sizeof key.val_str);
    }
    return key;
}

inline ggml_backend_buffer_type_t buffer_named(const std::string& name) {
    for (size_t i = 0; i < ggml_backend_dev_count(); ++i) {
        auto* buffer = ggml_backend_dev_buffer_type(ggml_backend_dev_get(i));
        if (buffer != nullptr && name == ggml_backend_buft_name(buffer)) {
            return buffer;
        }
    }
    fail(("the build has no buffer type " + name).c_str());
}

template <typename Params> void place_tensors(Params& params, const std::list<std::string>& words) {
    if constexpr (requires { params.tensor_buft_overrides; }) {
        static std::list<std::string> patterns;  // the model keeps the pointers
        static std::vector<std::decay_t<decltype(*params.tensor_buft_overrides)>> places;
        places.clear();
        for (const std::string& word : words) {
            places.push_back({patterns.emplace_back(word.substr(0, word.rfind('='))).c_str(),
                              buffer_named(word.substr(word.rfind('=') + 1))});
        }
        params.tensor_buft_overrides = &places.emplace_back() - words.size();
    } else {
        fail("the build is too old for --override-tensor");
    }
}

inline void set_flags(llama_model_params& params, const LlamaFlags& flags) {
    static std::vector<llama_model_kv_override> keys;
    static std::vector<float> shares;
    std::list<std::string> places;
    keys.clear();
    for (const auto& [name, value] : flags) {
        if (name == "override-kv") {
            keys.push_back(override_of(value));
        } else if (name == "override-tensor" || name == "cpu-moe") {
            places.push_back(value.empty() ? R"(\.ffn_(up|down|gate|gate_up)_(ch|)exps=CPU)"
                                           : value);
        } else if (name == "split-mode") {
            params.split_mode =
                static_cast<llama_split_mode>(choice_of(value, {"none", "layer", "row", "tensor"}));
        } else if (name == "main-gpu") {
            params.main_gpu = std::atoi(value.c_str());
        } else if (name == "tensor-split") {
            shares.clear();
            for (size_t at = 0; at < value.size();
                 at = std::min(value.find_first_of(",/", at), value.size()) + 1) {
                shares.push_back(std::strtof(&value[at], nullptr));
            }
            shares.resize(llama_max_devices());
            params.tensor_split = shares.data();
        }
        // These three choose among all the GPUs.
        if (name == "main-gpu" || name.find("split") != std::string::npos) {
            params.devices = params.n_gpu_layers != 0 ? nullptr : params.devices;
        }
    }
    if (!keys.empty()) {
        keys.emplace_back();
        params.kv_overrides = keys.data();
    }
    if (!places.empty()) {
        place_tensors(params, places);
    }
}

inline void set_flags(llama_context_params& params, const LlamaFlags& flags) {
    for (const auto& [name, value] : flags) {
        const float number = std::strtof(value.c_str(), nullptr);
        for (const auto& [own, field] : {std::pair{"rope-freq-base", &params.rope_freq_base},
                                         {"rope-freq-scale", &params.rope_freq_scale},
                                         {"yarn-ext-factor", &params.yarn_ext_factor},
                                         {"yarn-attn-factor", &params.yarn_attn_factor},
                                         {"yarn-beta-slow", &params.yarn_beta_slow},
                                         {"yarn-beta-fast", &params.yarn_beta_fast}}) {
            *field = name == own ? number : *field;
        }
        if (name == "rope-scale") {
            params.rope_freq_scale = 1 / number;
        } else if (name == "yarn-orig-ctx") {
            params.yarn_orig_ctx = static_cast<uint32_t>(number);
        } else if (name == "rope-scaling") {
            params.rope_scaling_type =
                static_cast<llama_rope_scaling_type>(choice_of(value, {"none", "linear", "yarn"}));
        }
    }
}

template <typename Context>
void add_adapters(Context* context, llama_model* model, const LlamaFlags& flags) {
    std::vector<llama_adapter_lora*> adapters;  // the model frees them
    std::vector<float> scales;
    for (const auto& [name, value] : flags) {
        if (name == "lora-scaled") {
            const size_t colon = value.rfind(':');
            scales.push_back(std::strtof(&value[colon + 1], nullptr));
            if (adapters.emplace_back(
                    llama_adapter_lora_init(model, value.substr(0, colon).c_str())) == nullptr) {
                fail("the adapter was refused");
            }
        }
    }
    for (size_t i = 0; i < adapters.size(); ++i) {
        if constexpr (requires { llama_set_adapter_lora(context, adapters[i], 1); }) {
            llama_set_adapter_lora(context, adapters[i], scales[i]);
        } else {
            llama_set_adapters_lora(context, adapters.data(), i + 1, scales.data());
        }
    }
}

#else

void set_flags(auto& /*params*/, const LlamaFlags& flags) {
    if (!flags.empty()) {
        fail(("quantgate cannot give ik_llama.cpp --" + flags.front().first).c_str());
    }
}

inline void add_adapters(llama_context* /*context*/, llama_model* /*model*/,
                         const LlamaFlags& /*flags*/) {}

#endif

inline bool has_flag(const LlamaFlags& flags, std::string_view name) {
    return std::ranges::any_of(flags, [&](const auto& flag) { return flag.first == name; });
}

}  // namespace quantgate::adapter
