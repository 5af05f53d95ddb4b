#pragma once

// Making the reference's logits from its states can cost half as much as decoding. So whoever makes
// a block of them leaves it to the run's other cases, while the disk has room to spare.

#include <fstream>

#include "harness/cache/cache.h"
#include "model/corpus.h"
#include "model/gguf.h"

namespace quantgate {

/// A block is known by its chunk, and its first row there.
class SharedLogits {
  public:
    /// The files' paths start with `stem`, in a folder that ends with the run. They get at most
    /// half of the cache's budget.
    SharedLogits(std::string stem, const Gguf& source, const Chunks& chunks, const Cache& cache);

    void offer(int chunk, size_t first, std::span<const float> logits) const;

    /// The first row of each of a chunk's blocks, and then its end. Empty unless all were left.
    [[nodiscard]] std::vector<size_t> blocks_of(int chunk, size_t rows) const;

    /// Empty if nobody has left the block. The view lasts until the next call.
    std::span<const float> row(int chunk, size_t first, size_t place);

  private:
    [[nodiscard]] fs::path path_of(int chunk, size_t first) const;

    std::string stem_;
    std::vector<float> row_;
    double most_chunks_;
    double spare_bytes_;  ///< For the cache, and for quantized files.
    std::optional<std::pair<int, size_t>> open_;
    std::ifstream in_;
};

}  // namespace quantgate
