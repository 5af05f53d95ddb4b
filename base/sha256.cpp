#include "base/sha256.h"

#include <vector>

#include "base/files.h"

namespace quantgate {

std::string sha256_of_file(const std::filesystem::path& path, uintmax_t limit) {
    std::ifstream in = open_file(path);
    std::vector<char> buffer(size_t{1} << 18);
    Sha256 hash;
    while (limit > 0 && in.read(buffer.data(), std::ssize(buffer)).gcount() > 0) {
        const auto count = std::min<uintmax_t>(in.gcount(), limit);
        hash.add(std::span(buffer).first(count));
        limit -= count;
    }
    return hash.finish();
}

}  // namespace quantgate
