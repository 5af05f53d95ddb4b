// What a worker does with a subject, whichever case it is measuring.
#pragma once

#include "harness/run/case.h"
#include "harness/run/preset_file.h"

namespace quantgate {

/// A case's type: the preset or mix itself, or the preset that an upload names.
std::string type_of(const Subject& subject, const std::string& preset);

/// The case SCOPE/PRESET/NAME, which checks that preset's file. `cost` is for a million weights.
Case file_case(const Subject& subject, const Offer& offer, const std::string& preset,
               const std::string& name, double cost,
               const std::function<Result(Worker&, const PresetFile&)>& check);

/// Decodes a chunk with the loaded model, a batch at a time, so that memory does not grow with the
/// context. `visit` gets each batch's scored rows as views into the build, and may end it with
/// false.
void decode_chunk(Worker& worker, const Subject& subject, int index,
                  const std::function<bool(std::span<const std::span<const float>>)>& visit);

/// Rows of logits, copied out of the build.
class Logits {
  public:
    Logits(size_t vocabulary, std::vector<float> values)
        : vocabulary_(vocabulary), values_(std::move(values)) {}

    [[nodiscard]] size_t rows() const { return values_.size() / vocabulary_; }
    [[nodiscard]] std::span<const float> row(size_t i) const {
        return std::span(values_).subspan(i * vocabulary_, vocabulary_);
    }
    [[nodiscard]] const std::vector<float>& values() const { return values_; }

  private:
    size_t vocabulary_;
    std::vector<float> values_;
};

/// The logits from position `first` on, decoding in batches of the given sizes in turn.
Logits decode_logits(Llama& llama, std::span<const Token> tokens, int first,
                     const std::vector<int>& batches = {});

/// The mean KLD of `logits` from `reference`, over the latter's rows; infinite if either has a
/// non-finite value.
double mean_kld(const Logits& reference, const Logits& logits);

bool all_finite(std::span<const float> values);
Token top_token(std::span<const float> logits);
std::string spell(Llama& llama, std::span<const Token> tokens);

}  // namespace quantgate
