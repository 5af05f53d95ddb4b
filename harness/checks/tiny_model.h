#pragma once

// Small models with seeded weights, of any architecture that the build has.

#include "base/sha256.h"
#include "harness/config/catalog.h"
#include "harness/record/result.h"
#include "harness/worker/llama.h"
#include "quant/random.h"

namespace quantgate {

/// Writes its metadata alone, and asks the build which tensors that calls for.
std::vector<protocol::TensorShape> list_tensors(const std::string& architecture,
                                                const TinyModel& model, Worker& worker,
                                                const fs::path& path);

/// Writes it in F32, and returns its tensors.
std::vector<GgufTensor> make_tiny_model(const std::string& architecture, const TinyModel& model,
                                        Worker& worker, const fs::path& path);

/// Q, K and V as one tensor, in each layer that has no such tensor.
std::vector<GgufTensor> with_fused_attention(std::vector<GgufTensor> tensors);

/// A tensor in F32.
GgufTensor tensor_of(std::string name, std::vector<int64_t> shape, std::span<const float> values);

std::vector<Token> random_tokens(Random& random, int count);

/// The root mean square difference, over that of the expected logits from their rows' means.
double disagreement(const Logits& expected, const Logits& logits);

/// Adds the logits' sums under random signs, by that name, and returns their spread.
double add_sums(Logits logits, const std::string& name, Random& signs, Metrics& sums, Sha256& hash);

/// A tiny model that does not run even unquantized may just be ill made. That is no fault, unless
/// the baseline's did run.
Result does_not_run(const std::string& why);

}  // namespace quantgate
