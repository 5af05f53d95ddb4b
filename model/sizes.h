#pragma once

// What a language model's metadata says of its size.

#include "model/gguf.h"

namespace quantgate {

/// A value under the architecture's name, such as "block_count".
std::optional<double> hyperparameter(const Gguf& model, const std::string& name);

size_t vocabulary_of(const Gguf& model);
double megaweights_of(const Gguf& model);

/// Up to this size, decoding a model once more costs next to nothing.
constexpr double kSmallMegaweights = 10;

/// 512 if the file does not say.
double trained_context_of(const Gguf& model);

/// Whether the model has a table of positions, and so cannot run past its trained context.
bool has_learned_positions(const Gguf& model);

/// Whether it gives a text's embedding or score, and no logits.
bool is_encoder(const Gguf& model);

/// Whether it turns images into embeddings for a language model. It counts as an encoder.
bool is_projector(const Gguf& model);

/// Of those llama_pooling_types, the last gives a score to a query and a document.
constexpr int kMeanPooling = 1;
constexpr int kRankPooling = 4;

/// That of an encoder. If it names none, a classifier makes it a reranker.
int pooling_of(const Gguf& model);

bool has_quantized_tensors(const Gguf& model);

/// Whether the tensor is of a last layer for multi-token prediction, which ordinary decoding skips.
bool is_for_prediction(const Gguf& model, const TensorInfo& tensor);

}  // namespace quantgate
