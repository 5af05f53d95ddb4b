#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <string>

struct evp_md_ctx_st;

namespace quantgate {

class Sha256 {
  public:
    Sha256();

    /// Adds the bytes of any contiguous range.
    template <typename Range> Sha256& add(const Range& range) {
        return add_bytes(std::as_bytes(std::span(range)));
    }

    /// Ends the hash and returns it in lower-case hex.
    std::string finish();

  private:
    Sha256& add_bytes(std::span<const std::byte> bytes);

    std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

template <typename Range> std::string sha256(const Range& range) {
    return Sha256().add(range).finish();
}

std::string sha256_of_file(const std::filesystem::path& path);

}  // namespace quantgate
