#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <span>
#include <vector>

namespace quantgate {

/// Fills the stack below the caller, where the next call's local variables will lie.
void poison_stack(uint8_t byte);

/// Makes malloc hand out memory filled with `byte`, from now on.
void poison_heap(uint8_t byte);

/// An array with filled margins: a write to them is seen, and a read from them follows the fill.
template <typename T> class Guarded {
  public:
    Guarded(size_t size, uint8_t fill) : storage_(size + 2 * kMargin), fill_(fill) {
        std::memset(storage_.data(), fill, storage_.size() * sizeof(T));
    }
    Guarded(std::span<const T> content, uint8_t fill) : Guarded(content.size(), fill) {
        std::ranges::copy(content, inner().begin());
    }

    std::span<T> inner() {
        return std::span(storage_).subspan(kMargin, storage_.size() - 2 * kMargin);
    }

    [[nodiscard]] bool intact() const {
        const auto untouched = [&](std::span<const T> margin) {
            return std::ranges::all_of(std::as_bytes(margin),
                                       [&](std::byte b) { return b == std::byte{fill_}; });
        };
        return untouched(std::span(storage_).first(kMargin)) &&
               untouched(std::span(storage_).last(kMargin));
    }

  private:
    static constexpr size_t kMargin = 512;
    std::vector<T> storage_;
    uint8_t fill_;
};

}  // namespace quantgate
