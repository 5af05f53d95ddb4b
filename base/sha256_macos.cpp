#include <CommonCrypto/CommonDigest.h>

#include <algorithm>
#include <array>

#include <fmt/ranges.h>

#include "base/sha256.h"

namespace quantgate {

Sha256::Sha256()
    : context_(new CC_SHA256_CTX, [](void* own) { delete static_cast<CC_SHA256_CTX*>(own); }) {
    CC_SHA256_Init(static_cast<CC_SHA256_CTX*>(context_.get()));
}

Sha256& Sha256::add_bytes(std::span<const std::byte> bytes) {
    for (size_t count = 0; !bytes.empty(); bytes = bytes.subspan(count)) {
        count = std::min<size_t>(bytes.size(), 1 << 30);
        CC_SHA256_Update(static_cast<CC_SHA256_CTX*>(context_.get()), bytes.data(), count);
    }
    return *this;
}

std::string Sha256::finish() const {
    CC_SHA256_CTX copy = *static_cast<CC_SHA256_CTX*>(context_.get());
    std::array<unsigned char, 32> digest{};
    CC_SHA256_Final(digest.data(), &copy);
    return fmt::format("{:02x}", fmt::join(digest, ""));
}

}  // namespace quantgate
