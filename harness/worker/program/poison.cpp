#include "harness/worker/program/poison.h"

#include <array>
#include <cstdlib>
#include <cstring>

#ifdef __GLIBC__
#include <malloc.h>
#endif

namespace quantgate {
namespace {

/// Keeps the compiler from dropping writes that nothing reads.
void escape(const void* memory) {
    asm volatile("" : : "r"(memory) : "memory");
}

}  // namespace

[[gnu::noinline]] void poison_stack(uint8_t byte) {
    std::array<uint8_t, size_t{128} * 1024> area;  // far more than a quantizer's frames
    area.fill(byte);
    escape(area.data());
}

void poison_heap(uint8_t byte) {
    // glibc fills new blocks with the complement of the low byte, if the value is not 0.
#ifdef __GLIBC__
    mallopt(M_PERTURB, 0x100 | (byte ^ 0xff));
    // Large blocks then stay mapped, where faulting them in anew was a third of a sweep's time.
    mallopt(M_MMAP_THRESHOLD, 32 << 20);
    mallopt(M_TRIM_THRESHOLD, 128 << 20);
#endif
    // Its per-thread cache of 7 blocks of each small size bypasses that, so fill those by hand.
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
