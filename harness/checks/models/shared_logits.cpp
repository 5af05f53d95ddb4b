#include "harness/checks/models/shared_logits.h"

#include <utility>

#include <fmt/format.h>

#include "base/folders.h"
#include "model/sizes.h"

namespace quantgate {

SharedLogits::SharedLogits(std::string stem, const Gguf& source, const Chunks& chunks,
                           const Cache& cache)
    : stem_(std::move(stem)),
      row_(vocabulary_of(source)),
      most_chunks_(static_cast<double>(cache.budget()) / 2 /
                   static_cast<double>(as_chars(row_).size()) /
                   (chunks.answers.empty() ? chunks.scored() : chunks.context)),
      spare_bytes_(static_cast<double>(cache.budget()) + 8e6 * megaweights_of(source)) {}

fs::path SharedLogits::path_of(int chunk, size_t first) const {
    return fmt::format("{}-{}-{}", stem_, chunk, first);
}

void SharedLogits::offer(int chunk, size_t first, std::span<const float> logits) const {
    std::error_code failure;
    const fs::path folder = fs::path(stem_).parent_path();
    if (chunk + 1 > most_chunks_ ||
        static_cast<double>(fs::space(folder, failure).available) < spare_bytes_ || failure) {
        return;
    }
    const fs::path partial = folder / random_name();
    if (std::ofstream(partial, std::ios::binary) << as_chars(logits) << std::flush) {
        fs::rename(partial, path_of(chunk, first), failure);
    }
    fs::remove(partial, failure);
}

std::vector<size_t> SharedLogits::blocks_of(int chunk, size_t rows) const {
    std::vector<size_t> starts{0};
    while (starts.back() < rows) {
        const fs::path path = path_of(chunk, starts.back());
        if (!fs::exists(path)) {
            return {};
        }
        starts.push_back(starts.back() + fs::file_size(path) / as_chars(row_).size());
    }
    return starts;
}

std::span<const float> SharedLogits::row(int chunk, size_t first, size_t place) {
    if (std::exchange(open_, {{chunk, first}}) != std::pair(chunk, first)) {
        in_ = std::ifstream(path_of(chunk, first), std::ios::binary);
    }
    const auto size = std::ssize(as_chars(row_));
    return in_.seekg(static_cast<std::streamoff>(place) * size)
                   .read(reinterpret_cast<char*>(row_.data()), size)
               ? row_
               : std::span<const float>();
}

}  // namespace quantgate
