#pragma once

#include <cstdint>
#include <initializer_list>
#include <string_view>

namespace quantgate {

/// SplitMix64. The standard distributions differ between libraries, so these use integers and
/// exact scaling alone and give the same bytes on every platform.
class Random {
  public:
    explicit Random(uint64_t seed) : state_(seed) {}

    /// A stream of its own for each label.
    Random(uint64_t seed, std::string_view label) : state_(seed) {
        for (const unsigned char letter : label) {
            state_ = next() ^ letter;
        }
    }

    uint64_t next() {
        uint64_t z = state_ += 0x9e3779b97f4a7c15;
        z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
        z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
        return z ^ (z >> 31);
    }

    /// From `low` to `high`, both included.
    int between(int low, int high) { return low + static_cast<int>(next() % (high - low + 1)); }
    bool one_in(int n) { return between(1, n) == 1; }
    int pick(std::initializer_list<int> items) { return items.begin()[next() % items.size()]; }
    float sign() { return one_in(2) ? 1 : -1; }

    /// In (0, 1].
    float uniform() { return static_cast<float>((next() >> 40) + 1) * 0x1p-24F; }

    /// Close to normal, with a deviation of 1.15 and all values inside (-4, 4).
    float bell() {
        const uint64_t bits = next();
        const auto sum =
            (bits & 0xffff) + (bits >> 16 & 0xffff) + (bits >> 32 & 0xffff) + (bits >> 48);
        return (static_cast<float>(sum) - 2 * 0xffff) * 0x1p-15F;
    }

  private:
    uint64_t state_;
};

}  // namespace quantgate
