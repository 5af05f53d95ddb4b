#include "base/sha256.h"

#include <array>
#include <vector>

#include <openssl/evp.h>

#include "base/error.h"
#include "base/files.h"

namespace quantgate {

Sha256::Sha256() : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
    if (EVP_DigestInit(context_.get(), EVP_sha256()) != 1) {
        throw Error("OpenSSL offers no SHA-256");
    }
}

Sha256& Sha256::add_bytes(std::span<const std::byte> bytes) {
    EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size());
    return *this;
}

std::string Sha256::finish() const {
    const Sha256 copy;
    EVP_MD_CTX_copy(copy.context_.get(), context_.get());
    std::array<unsigned char, 32> digest{};
    EVP_DigestFinal(copy.context_.get(), digest.data(), nullptr);
    return fmt::format("{:02x}", fmt::join(digest, ""));
}

std::string sha256_of_file(const std::filesystem::path& path, std::string_view prefix,
                           uintmax_t limit) {
    std::ifstream in = open_file(path);
    std::vector<char> buffer(size_t{1} << 18);
    Sha256 hash;
    hash.add(prefix);
    while (limit > 0 && in.read(buffer.data(), std::ssize(buffer)).gcount() > 0) {
        const auto count = std::min<uintmax_t>(in.gcount(), limit);
        hash.add(std::span(buffer).first(count));
        limit -= count;
    }
    return hash.finish();
}

}  // namespace quantgate
