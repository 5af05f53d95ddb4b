// The reference's logits. They are stored as the final states that the output matrix multiplies,
// which are smaller by the ratio of the vocabulary to the model's width.

#pragma once

#include "harness/run/model_tools.h"
#include "harness/run/rig.h"
#include "model/kld_file.h"

namespace quantgate {

/// Makes sure that the reference of the first `count` chunks is in the subject's folder.
void extend_reference(const Rig& rig, Subject& subject, int count);

/// Writes the reference of the protocol's chunks as llama-perplexity's base file.
void write_kld_base(const Rig& rig, Subject& subject, const fs::path& path);

/// Reads the reference back. A chunk's rows must be asked for in order.
class ReferenceReader {
  public:
    ReferenceReader(Worker& worker, const Subject& subject, const Offer& offer);

    /// The logits of a chunk's scored position; the view lasts until the next call.
    std::span<const float> row(int chunk, int row);

    /// Logits with the bits of the reference's own get a KLD of exactly 0.
    TokenScore score(int chunk, int row, std::span<const float> logits);

  private:
    /// Loads the block that holds the row, and returns the row's place in it.
    size_t seek(int chunk, int row);

    Worker& worker_;
    const Subject& subject_;
    WeightReader weights_;
    std::optional<KldFile> base_;
    std::ifstream in_;
    int chunk_ = -1;
    int first_ = 0;
    std::vector<size_t> digests_;  ///< Of each row's logits as they were computed.
    std::vector<float> states_;    ///< Emptied once they have become logits.
    std::vector<float> logits_;
};

}  // namespace quantgate
