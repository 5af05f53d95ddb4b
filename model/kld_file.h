// llama-perplexity's base files: 16-bit log-probabilities, clipped 16 nats below the top.

#pragma once

#include "model/corpus.h"
#include "model/scoring.h"

namespace quantgate {

class KldFile {
  public:
    /// Checks the header, the tokens and the file's size.
    explicit KldFile(const fs::path& path);

    /// The tokens of all the file's chunks, before any BOS is written over them.
    [[nodiscard]] const Chunks& chunks() const { return chunks_; }
    [[nodiscard]] size_t vocabulary() const { return vocabulary_; }

    /// Scores logits against one scored position of a chunk, as llama-perplexity does but never
    /// below 0. Throws if the stored row is not a distribution.
    TokenScore score(int chunk, int row, std::span<const float> logits, Token next);

  private:
    std::string name_;
    std::ifstream in_;
    Chunks chunks_;
    size_t vocabulary_ = 0;
    std::streamoff start_ = 0;
    std::vector<uint16_t> row_;
};

/// What a base file starts with. A row for each scored position follows.
std::string kld_header(const Chunks& chunks, size_t vocabulary);
std::string kld_row(std::span<const float> logits);
size_t kld_row_size(size_t vocabulary);

}  // namespace quantgate
