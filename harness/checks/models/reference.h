#pragma once

// The reference's logits. They are stored as the final states that the output matrix multiplies,
// which are smaller by the ratio of the vocabulary to the model's width.

#include "harness/checks/models/model_file.h"
#include "harness/checks/models/shared_logits.h"
#include "model/kld_file.h"

namespace quantgate {

/// Where a model's reference logits come from.
struct Reference {
    enum class From { independent, build, kld_file, none };

    From from = From::independent;
    std::optional<InputFile> kld_base;
    bool keep_logits = false;
    Settings settings;       ///< Of the build's run, which keeps an F16 cache.
    Location folder;         ///< Holds a file for each chunk.
    bool quantized = false;  ///< Some of the source's weights are, so the build decodes those.

    /// Whether it is computed from the source model.
    [[nodiscard]] bool is_computed() const {
        return from == From::independent || from == From::build;
    }

    [[nodiscard]] fs::path chunk_file(int index) const;

    /// Where the logits that are made from its states are left, and those that the build gave.
    [[nodiscard]] std::string projected() const { return folder.path + "/projected"; }
    [[nodiscard]] std::string decoded() const { return folder.path + "/decoded"; }

    /// The floats that a stored row has.
    [[nodiscard]] size_t width(const Gguf& source) const;
};

/// The reference keeps an F16 cache, and decodes one chunk at a time.
inline Settings for_the_reference(Settings settings) {
    settings.sequences = 1;
    settings.key_type = settings.value_type = kF16;
    return settings;
}

/// Writes these chunks' files, and gives them to the cache.
struct ReferenceJob {
    using Answer = protocol::Done;
    InputFile source;
    ScoredText text;
    Reference reference;
    std::vector<int> chunks;
    bool has_own_case = false;  ///< The build's logits are left to that.
};

/// Writes the first chunks as llama-perplexity's base file.
struct BaseFileJob {
    using Answer = protocol::Done;
    InputFile source;
    ScoredText text;
    Reference reference;
    int chunks = 0;
    Location target;
};

protocol::Done perform(const ReferenceJob& job, Workspace& space);
protocol::Done perform(const BaseFileJob& job, Workspace& space);

/// A chunk in the cache, whatever corpus its tokens come from.
Subject chunk_subject(const ReferenceJob& job, const Chunks& chunks, int index,
                      const Target& target);

/// Reads the reference back. A chunk's rows must be asked for in order.
class ReferenceReader {
  public:
    /// All four must outlive it.
    ReferenceReader(const Reference& reference, const Gguf& source, const Chunks& chunks,
                    Workspace& space);

    /// The logits of a chunk's scored position; the view lasts until the next call.
    std::span<const float> row(int chunk, int row);

    /// Whether these have the very bits that the build gave for the reference.
    bool is_own(int chunk, int row, std::span<const float> logits);

    /// Logits with the bits of the reference's own get a KLD of exactly 0.
    TokenScore score(int chunk, int row, std::span<const float> logits);

  private:
    /// Loads the block that holds the row, and returns the row's place in it.
    size_t seek(int chunk, int row);

    const Reference& reference_;
    const Gguf& source_;
    const Chunks& chunks_;
    size_t vocabulary_;
    int threads_;
    WeightReader weights_;
    SharedLogits shared_;
    std::optional<KldFile> base_;
    std::ifstream in_;
    int chunk_ = -1;
    int first_ = 0;
    std::vector<size_t> digests_;  ///< Of each row's logits as they were computed.
    std::vector<float> states_;    ///< Emptied once they have become logits.
    std::vector<float> logits_;
};

}  // namespace quantgate
