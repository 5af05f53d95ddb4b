#include <array>

#include <openssl/evp.h>

#include "base/error.h"
#include "base/sha256.h"

namespace quantgate {
namespace {

EVP_MD_CTX* digest_of(void* context) {
    return static_cast<EVP_MD_CTX*>(context);
}

}  // namespace

Sha256::Sha256() : context_(EVP_MD_CTX_new(), [](void* own) { EVP_MD_CTX_free(digest_of(own)); }) {
    if (EVP_DigestInit(digest_of(context_.get()), EVP_sha256()) != 1) {
        throw Error("OpenSSL offers no SHA-256");
    }
}

Sha256& Sha256::add_bytes(std::span<const std::byte> bytes) {
    EVP_DigestUpdate(digest_of(context_.get()), bytes.data(), bytes.size());
    return *this;
}

std::string Sha256::finish() const {
    const Sha256 copy;
    EVP_MD_CTX_copy(digest_of(copy.context_.get()), digest_of(context_.get()));
    std::array<unsigned char, 32> digest{};
    EVP_DigestFinal(digest_of(copy.context_.get()), digest.data(), nullptr);
    return fmt::format("{:02x}", fmt::join(digest, ""));
}

}  // namespace quantgate
