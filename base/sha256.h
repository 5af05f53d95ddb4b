#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <string>

namespace quantgate {

class Sha256 {
  public:
    Sha256();

    /// Adds the bytes of any contiguous range.
    template <typename Range> Sha256& add(const Range& range) {
        return add_bytes(std::as_bytes(std::span(range)));
    }

    /// The hash of what has been added so far, in lower-case hex.
    [[nodiscard]] std::string finish() const;

  private:
    Sha256& add_bytes(std::span<const std::byte> bytes);

    std::unique_ptr<void, void (*)(void*)> context_;  ///< Of the system's library.
};

template <typename Range> std::string sha256(const Range& range) {
    return Sha256().add(range).finish();
}

/// Of the first `limit` bytes.
std::string sha256_of_file(const std::filesystem::path& path, uintmax_t limit = UINTMAX_MAX);

}  // namespace quantgate
