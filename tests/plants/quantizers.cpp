#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdio>

#include "plant.h"

namespace {

constexpr size_t kQ5Codes = 6;  // where a q5_0 block's low bits start
constexpr size_t kQ5Bytes = 22;
constexpr size_t kQ8Bytes = 34;

[[gnu::noinline]] char stack_leftover() {
    std::array<char, 4096> area;
    asm volatile("" : : "r"(area.data()) : "memory");
    return area[100];
}

char heap_leftover() {
    char* block = static_cast<char*>(std::malloc(200));
    asm volatile("" : "+r"(block) : : "memory");
    const char leftover = block[100];
    std::free(block);
    return leftover;
}

/// Multiplies every block's fp16 scale by 1 + steps / 1024, or a little less.
void enlarge_scales(char* blocks, size_t size, size_t block_bytes, int steps) {
    for (size_t at = 0; at < size; at += block_bytes) {
        uint16_t scale = 0;
        std::memcpy(&scale, blocks + at, sizeof scale);
        scale += scale % 0x8000 < 0x7000 ? steps : 0;
        std::memcpy(blocks + at, &scale, sizeof scale);
    }
}

void damage_q5_0(char* out, size_t size, const float* values, int64_t rows, char untouched) {
    static float previous = 0;
    if (PLANTED("stack") && stack_leftover() != 0) {
        out[kQ5Codes] ^= 1;
    }
    out[kQ5Codes] = static_cast<char>(out[kQ5Codes] ^ (PLANTED("heap") ? heap_leftover() : 0));
    out[kQ5Codes] = PLANTED("unwritten") ? untouched : out[kQ5Codes];
    out[kQ5Codes] = static_cast<char>(
        out[kQ5Codes] ^ (PLANTED("history") && previous != 0 && previous != values[0] ? 1 : 0));
    previous = values[0];
    if (PLANTED("split") && rows == 1) {
        out[kQ5Codes] ^= 1;
    }
    if (PLANTED("overrun")) {
        out[size] = 1;
    }
    if (PLANTED("heap-overrun")) {
        char* block = static_cast<char*>(std::malloc(2048));  // malloc leaves 8 bytes to spare
        asm volatile("" : "+r"(block) : : "memory");
        std::memset(block + 2048, 0, 8);
        asm volatile("" : : "r"(block) : "memory");
        std::free(block);
    }
    for (size_t at = 0; PLANTED("infinite-scale") && at < size; at += kQ5Bytes) {
        out[at] = 0;
        out[at + 1] = 0x7c;
    }
    if (PLANTED("worse")) {
        enlarge_scales(out, size, kQ5Bytes, 40);
    }
    if (PLANTED("abort")) {
        std::puts("planted last words");
        std::abort();
    }
    while (PLANTED("hang")) {
        pause();
    }
}

/// The same values in other bytes: the scale and the codes both change sign.
void mirror_q8_0(char* blocks, size_t size) {
    for (size_t at = 0; at < size; ++at) {
        const size_t place = at % kQ8Bytes;
        blocks[at] = static_cast<char>(place == 1  ? blocks[at] ^ 0x80
                                       : place > 1 ? -blocks[at]
                                                   : blocks[at]);
    }
}

/// As if the search for the scale began at the second weight, and there is no other.
void lose_lone_first_weights(char* blocks, size_t size) {
    for (char* block = blocks; block < blocks + size; block += kQ8Bytes) {
        if (std::all_of(block + 3, block + kQ8Bytes, [](char code) { return code == 0; })) {
            block[2] = 0;
        }
    }
}

const float* flat_importance() {
    static std::array<float, 16384> ones;
    ones.fill(1);
    return ones.data();
}

}  // namespace

extern "C" size_t ggml_row_size(int type, int64_t columns);

extern "C" size_t ggml_quantize_chunk(int type, const float* values, void* target, int64_t start,
                                      int64_t rows, int64_t columns, const float* importance) {
    char* out = static_cast<char*>(target) + start / columns * REAL(ggml_row_size)(type, columns);
    const char untouched = PLANTED("unwritten") ? out[kQ5Codes] : '\0';
    importance =
        PLANTED("ignore-imatrix") && importance != nullptr ? flat_importance() : importance;
    const size_t size =
        REAL(ggml_quantize_chunk)(type, values, target, start, rows, columns, importance);
    if (type == kQ5_0) {
        damage_q5_0(out, size, values + start, rows, untouched);
    }
    if (PLANTED("first-weight") && type == kQ8_0) {
        lose_lone_first_weights(out, size);
    }
    if ((PLANTED("abort-once") && type == kQ5_0 && std::remove("fuse") == 0) ||
        (PLANTED("abort-new-type") && type == kQ2_0)) {
        std::abort();
    }
    if (PLANTED("mirror") && type == kQ8_0) {
        mirror_q8_0(out, size);
    }
    for (size_t at = 0; PLANTED("slightly-worse") && type == kQ8_0 && at < size; at += kQ8Bytes) {
        out[at + 2] = static_cast<char>(out[at + 2] ^ (out[at] % 64 == 0 ? 1 : 0));
    }
    if (PLANTED("static-worse") && type == kQ4_0 && importance == nullptr) {
        enlarge_scales(out, size, 18, 40);
    }
    // Only the dense model's ffn_down has rows of 512. On one thread the second is layer 1's.
    if (static int seen = 0;
        PLANTED("one-tensor") && type == kQ4_0 && columns == 512 && ++seen == 2) {
        enlarge_scales(out, size, 18, 400);
    }
    return size + (PLANTED("size") && type == kQ5_0 ? 1 : 0);
}

extern "C" bool ggml_validate_row_data(int type, const void* data, size_t size) {
    if (PLANTED("last-block-unchecked") && type == kQ5_0) {
        size -= kQ5Bytes;
    }
    return !(PLANTED("invalid") && type == kQ5_0) && REAL(ggml_validate_row_data)(type, data, size);
}

/// One entry of the table decodes differently.
extern "C" void dequantize_row_iq4_nl(const uint8_t* blocks, float* out, int64_t count) {
    REAL(dequantize_row_iq4_nl)(blocks, out, count);
    for (int64_t i = 0; PLANTED("format") && i < count; i += 32) {
        out[i] *= blocks[i / 32 * 18 + 2] % 16 == 15 ? 114.0F / 113 : 1;
    }
}
