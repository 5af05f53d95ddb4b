// A float forward pass that shares no compute code with llama.cpp.
#pragma once

#include <functional>

#include "model/forward/architecture.h"
#include "model/llama_api.h"

namespace quantgate {

/// Decodes a tensor's values from `first` on. Both `first` and the count are whole rows.
using WeightReader = std::function<void(const TensorInfo&, int64_t first, std::span<float> out)>;

/// Sees the rows that a dense weight matrix, or a layer's router, is about to multiply.
using InputTap = std::function<void(const std::string& tensor, std::span<const float> rows)>;

/// Reads F32, F16 and BF16 tensors. The file must outlive the reader.
WeightReader float_reader(const Gguf& model);

class ForwardPass {
  public:
    /// `model` gives the shapes, and must outlive the pass. Weights are decoded as they are used,
    /// so memory does not grow with the model. Results do not depend on `threads`.
    ForwardPass(const Gguf& model, WeightReader reader, int threads);

    /// One row of logits for each position from `first` on.
    [[nodiscard]] std::vector<float> logits(std::span<const Token> tokens, int first,
                                            const InputTap& tap = {}) const;

  private:
    const Gguf& model_;
    WeightReader reader_;
    Architecture architecture_;
    int threads_;
};

}  // namespace quantgate
