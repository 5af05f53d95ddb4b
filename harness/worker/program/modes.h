#pragma once

// What each Mode sets, on the builds that have it.

#include "harness/worker/program/adapter.h"
#include "llama.h"

namespace quantgate::adapter {

template <typename Params> void load_prediction_layers(Params& params, bool on) {
    if constexpr (requires { params.load_mtp; }) {
        params.load_mtp |= on;
    }
}

/// Whether it changes how the weights are read, and not only the context.
inline bool is_of_model(Mode mode) {
    return mode == Mode::drafting || mode >= Mode::overridden;
}

template <typename Params> void set_mode_of_model(Params& params, Mode mode) {
    load_prediction_layers(params, mode == Mode::drafting);
    if constexpr (requires { params.no_alloc; }) {
        params.no_alloc = mode == Mode::unallocated;
        if (mode == Mode::overridden) {
            static const std::array<llama_model_kv_override, 2> keys{
                {{LLAMA_KV_OVERRIDE_TYPE_FLOAT, "llama.rope.freq_base", {.val_f64 = 50}}}};
            static const std::array<std::decay_t<decltype(*params.tensor_buft_overrides)>, 2>
                places{{{"ffn_.*", ggml_backend_cpu_buffer_type()}}};
            params.kv_overrides = keys.data();
            params.tensor_buft_overrides = places.data();
            params.check_tensors = true;
        }
    }
}

template <typename Model> void save_model(const Model* model, const std::string& path) {
    if constexpr (requires { llama_model_save_to_file(model, ""); }) {
        llama_model_save_to_file(model, path.c_str());
    }
}

template <typename Params> void set_mode(Params& params, Mode mode) {
    if (mode == Mode::stretched) {
        params.rope_scaling_type = LLAMA_ROPE_SCALING_TYPE_YARN;
        params.rope_freq_base = 500;
        params.rope_freq_scale = 0.125F;
        params.yarn_orig_ctx = 32;
    }
    if (mode == Mode::odd_sizes) {
        params.n_ctx = 0;
        params.n_batch = 33;
        params.n_ubatch = 7;
    }
    if (mode == Mode::not_causal) {
        params.attention_type = LLAMA_ATTENTION_TYPE_NON_CAUSAL;
    }
    if constexpr (requires { params.ctx_type; }) {
        if (mode == Mode::snapshots) {
            params.n_rs_seq = 4;
        }
        if (mode == Mode::drafting) {
            params.ctx_type = decltype(params.ctx_type)::LLAMA_CONTEXT_TYPE_MTP;
        }
    }
}

}  // namespace quantgate::adapter
