#pragma once

#include "model/gguf.h"

namespace quantgate {

/// A copy of a model whose metadata can be changed without writing its weights again.
class MetadataCopy {
  public:
    /// As stored, by key. An empty one removes the key.
    using Entries = std::map<std::string, std::string>;

    /// The metadata may grow by `room` bytes. The model must outlive it.
    MetadataCopy(const Gguf& model, const fs::path& folder, size_t room);

    /// Gives it the model's own metadata, but for these.
    void set(const Entries& changed) const;

    [[nodiscard]] const fs::path& path() const { return path_; }

  private:
    const Gguf& model_;
    fs::path path_;
    size_t header_size_;
};

}  // namespace quantgate
