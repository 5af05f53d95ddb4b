#include <windows.h>

#include <bcrypt.h>

#include <array>

#include "base/error.h"
#include "base/sha256.h"

namespace quantgate {
namespace {

BCRYPT_HASH_HANDLE new_hash() {
    static BCRYPT_ALG_HANDLE algorithm = [] {
        BCRYPT_ALG_HANDLE opened = nullptr;
        BCryptOpenAlgorithmProvider(&opened, BCRYPT_SHA256_ALGORITHM, nullptr, 0);
        return opened;
    }();
    BCRYPT_HASH_HANDLE hash = nullptr;
    if (BCryptCreateHash(algorithm, &hash, nullptr, 0, nullptr, 0, 0) != 0) {
        throw Error("Windows offers no SHA-256");
    }
    return hash;
}

}  // namespace

Sha256::Sha256() : context_(new_hash(), [](void* hash) { BCryptDestroyHash(hash); }) {}

Sha256& Sha256::add_bytes(std::span<const std::byte> bytes) {
    while (!bytes.empty()) {
        const ULONG size = std::min<size_t>(bytes.size(), size_t{1} << 30);
        BCryptHashData(context_.get(),
                       reinterpret_cast<PUCHAR>(const_cast<std::byte*>(bytes.data())), size, 0);
        bytes = bytes.subspan(size);
    }
    return *this;
}

std::string Sha256::finish() const {
    BCRYPT_HASH_HANDLE copy = nullptr;
    std::array<unsigned char, 32> digest{};
    if (BCryptDuplicateHash(context_.get(), &copy, nullptr, 0, 0) != 0 ||
        BCryptFinishHash(copy, digest.data(), digest.size(), 0) != 0) {
        throw Error("Windows could not finish a SHA-256");
    }
    BCryptDestroyHash(copy);
    return fmt::format("{:02x}", fmt::join(digest, ""));
}

}  // namespace quantgate
