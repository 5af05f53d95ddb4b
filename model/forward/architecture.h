#pragma once

#include "model/forward/rotary.h"
#include "model/gguf.h"

namespace quantgate {

enum class Activation {
    silu,
    gelu,
    clamped,  ///< gpt-oss's SwiGLU.
};

/// How a token's experts are chosen and weighted.
struct Routing {
    int used = 0;
    bool sigmoid = false;  ///< Otherwise a softmax.
    bool normalized = true;
    float scale = 1;
    int groups = 1;
    int groups_used = 1;
};

/// What may differ from one layer's attention to the next.
struct Reach {
    int window = 0;  ///< The positions that a token sees, its own among them; 0 for all.
    Rotary rotary;
};

/// The hyperparameters of a model that the forward pass can run. Tensors that a file has decide the
/// rest.
struct Architecture {
    bool gpt2 = false;           ///< Layer norm and learned positions.
    bool gated_queries = false;  ///< Each head's query is followed by a gate for its result.
    /// What a branch gives is normalised too. Otherwise post_attention_norm stands for ffn_norm.
    bool sandwich_norms = false;
    Activation activation = Activation::silu;
    std::vector<Reach> layers;  ///< Without those for multi-token prediction.
    int heads = 0;
    int kv_heads = 0;
    int head_size = 0;
    int recurrent_key_heads = 0;
    float embedding_scale = 1;
    float score_divisor = 1;
    float epsilon = 0;
    Routing routing;
};

/// Why the forward pass cannot run this model, or nothing if it can. Anything that it does not
/// know is a reason: ignoring an option would make the reference quietly wrong.
std::string unsupported(const Gguf& model);

Architecture read_architecture(const Gguf& model);

}  // namespace quantgate
