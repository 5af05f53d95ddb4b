#include "harness/worker/program/poison.h"

#include <array>
#include <cstdlib>
#include <cstring>

#include "harness/worker/program/entries.h"
#include "harness/worker/program/platform.h"

namespace quantgate {
namespace {

/// Keeps the compiler from dropping writes that nothing reads.
void escape(const void* memory) {
    asm volatile("" : : "r"(memory) : "memory");
}

}  // namespace

[[gnu::noinline]] void poison_stack(uint8_t byte) {
    adapter::keep_watch_off_stack();
    std::array<uint8_t, size_t{128} * 1024> area;  // far more than a quantizer's frames
    area.fill(byte);
    escape(area.data());
}

void poison_heap(uint8_t byte) {
    platform::fill_new_memory(byte);
    // glibc's per-thread cache of 7 blocks of each small size bypasses that, so fill those by hand.
    for (size_t size = 24; size <= 1032; size += 16) {
        std::array<void*, 7> blocks{};
        for (void*& block : blocks) {
            block = std::memset(std::malloc(size), byte, size);
            escape(block);
        }
        for (void* block : blocks) {
            std::free(block);
        }
    }
}

}  // namespace quantgate
