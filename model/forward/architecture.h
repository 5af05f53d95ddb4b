#pragma once

#include "model/gguf.h"

namespace quantgate {

/// The hyperparameters of a llama, qwen2 or gpt2 model. Tensors that a file has decide the rest.
struct Architecture {
    bool gpt2 = false;  ///< Layer norm and GELU, where the others have RMS norm and SwiGLU.
    bool rotate_halves = false;  ///< Rotary pairs lie half a head apart, not side by side.
    int layers = 0;
    int heads = 0;
    int kv_heads = 0;
    int head_size = 0;
    int rotary_size = 0;
    int experts_used = 0;
    float epsilon = 0;
    double rope_base = 0;
};

/// Why the forward pass cannot run this model, or nothing if it can. Anything that it does not
/// know is a reason: ignoring an option would make the reference quietly wrong.
std::string unsupported(const Gguf& model);

Architecture read_architecture(const Gguf& model);

}  // namespace quantgate
