// A float forward pass that shares no compute code with llama.cpp.
#pragma once

#include <functional>

#include "model/forward/architecture.h"
#include "model/llama_api.h"

namespace quantgate {

/// Decodes a tensor's values from `first` on. Both `first` and the count are whole rows.
using WeightReader = std::function<void(const TensorInfo&, int64_t first, std::span<float> out)>;

/// Sees the rows that a weight matrix is about to multiply. A dense one is expert 0.
using InputTap =
    std::function<void(const std::string& tensor, int expert, std::span<const float> rows)>;

/// Reads F32, F16 and BF16 tensors. The file must outlive the reader.
WeightReader float_reader(const Gguf& model);

/// The name of the tensor that turns final states into logits.
std::string output_matrix(const Gguf& model);

/// Multiplies rows of final states by that tensor, for any architecture.
void project(const Gguf& model, const WeightReader& reader, int threads,
             std::span<const float> states, std::vector<float>& logits);

class ForwardPass {
  public:
    /// `model` gives the shapes, and must outlive the pass. Weights are decoded as they are used,
    /// so memory does not grow with the model. Results do not depend on `threads`.
    ForwardPass(const Gguf& model, WeightReader reader, int threads);

    /// One row of final states for each position from `first` on.
    [[nodiscard]] std::vector<float> states(std::span<const Token> tokens, int first,
                                            const InputTap& tap = {}) const;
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
