#pragma once

// The one model that the worker holds.

#include <string>

#include "harness/worker/program/adapter.h"
#include "llama.h"

namespace quantgate::adapter {

inline llama_model* model = nullptr;
inline llama_context* loaded = nullptr;
inline std::string model_path;
inline Mode mode = Mode::usual;
inline bool gives_embeddings = false;
inline int pooling = 0;

/// Some models take several embeddings for each token.
template <typename Model> size_t input_size(const Model* owner) {
    if constexpr (requires { llama_model_n_embd_inp(owner); }) {
        return llama_model_n_embd_inp(owner);
    } else {
        return llama_model_n_embd(owner);
    }
}

template <typename Model> size_t embedding_size(const Model* owner) {
    if constexpr (requires { llama_model_n_embd_out(owner); }) {
        return llama_model_n_embd_out(owner);
    } else {
        return llama_model_n_embd(owner);
    }
}

}  // namespace quantgate::adapter
