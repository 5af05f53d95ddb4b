// What a worker does with a subject, whichever case it is measuring.
#pragma once

#include "harness/run/model_setup.h"
#include "harness/run/offer.h"
#include "model/forward/forward.h"

namespace quantgate {

/// Stands for the unquantized model where a preset is expected.
inline const std::string kReference = "reference";

/// The subject as one preset, quantized by the build unless an earlier case left the file.
class PresetFile {
  public:
    PresetFile(Worker& worker, const Subject& subject, const Offer& offer,
               const std::string& preset);
    ~PresetFile();
    PresetFile(const PresetFile&) = delete;
    PresetFile& operator=(const PresetFile&) = delete;

    /// False if the build has no quantizer for the preset; nothing else may then be called.
    [[nodiscard]] bool offered() const { return gguf_.has_value(); }
    [[nodiscard]] const Gguf& gguf() const { return *gguf_; }

    /// Loads the file into the build. Unset fields mean the subject's context and the task's
    /// threads.
    Llama& load(Settings settings = {}) const;

    /// Decodes weights with the build's plain decoders, which the format cases guard.
    [[nodiscard]] WeightReader reader() const;

  private:
    Worker& worker_;
    const Subject& subject_;
    const Offer& offer_;
    fs::path path_;
    bool temporary_ = false;
    std::optional<Gguf> gguf_;
};

/// Holds the scored positions' reference logits, chunk after chunk, as floats.
fs::path reference_file(const Subject& subject);

/// The result of a case whose preset is not `offered`.
Result not_offered();

/// Whether quantized files stay until the run ends, for later cases and further chunks.
bool keeps_files(const Subject& subject);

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
