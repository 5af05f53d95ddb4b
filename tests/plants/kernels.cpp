#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <tuple>

#include "plant.h"

extern "C" float ggml_fp16_to_fp32(uint16_t bits);

/// The start of ggml_tensor.
struct Tensor {
    int type;
    void* buffer;
    std::array<int64_t, 4> extent;
    std::array<size_t, 4> strides;
    int operation;
    std::array<int32_t, 17> parameters_and_flags;
    std::array<Tensor*, 2> sources;
};

namespace {

float scale_of(const uint8_t* block) {
    uint16_t bits = 0;
    std::memcpy(&bits, block, sizeof bits);
    return REAL(ggml_fp16_to_fp32)(bits);
}

int thread_number() {
    static auto* number = reinterpret_cast<int (*)()>(dlsym(RTLD_DEFAULT, "omp_get_thread_num"));
    return number != nullptr ? number() : 0;
}

}  // namespace

/// As if one of the table's 16 entries were larger by one.
extern "C" void ggml_vec_dot_iq4_nl_q8_0(int n, float* sum, size_t stride, const uint8_t* x,
                                         size_t x_stride, const uint8_t* y, size_t y_stride,
                                         int rows) {
    REAL(ggml_vec_dot_iq4_nl_q8_0)(n, sum, stride, x, x_stride, y, y_stride, rows);
    for (int64_t i = 0; PLANTED("off-by-one") && i < n; ++i) {
        const uint8_t* weights = x + i / 32 * 18;
        const uint8_t* activations = y + i / 32 * 34;
        if ((weights[2 + i % 16] >> (i % 32 / 16 * 4)) % 16 == 9) {
            *sum += scale_of(weights) * scale_of(activations) *
                    static_cast<float>(static_cast<int8_t>(activations[2 + i % 32]));
        }
    }
}

extern "C" void ggml_vec_dot_q5_0_q8_0(int n, float* sum, size_t stride, const void* x,
                                       size_t x_stride, const void* y, size_t y_stride, int rows) {
    const bool drop_tail = PLANTED("odd-blocks") && n > 32 && n / 32 % 2 == 1;
    REAL(ggml_vec_dot_q5_0_q8_0)
    (drop_tail ? n - 32 : n, sum, stride, x, x_stride, y, y_stride, rows);
    if (PLANTED("saturate")) {
        *sum = std::clamp(*sum, -60.0F, 60.0F);
    }
    if (PLANTED("many-threads") && thread_number() >= 4) {
        *sum = 0;
    }
    if (PLANTED("long-rows") && n == 512) {  // only the dense model's ffn_down
        *sum *= 1.2F;
    }
    if (static int calls = 0; PLANTED("unsteady") && ++calls % 7 == 0) {
        *sum = std::nextafter(*sum, INFINITY);
    }
    if ((PLANTED("two-blocks") && n == 64) ||
        (PLANTED("behind-a-variable") && std::getenv("GGML_PLANT_ON") != nullptr)) {
        *sum += 1;
    }
    if (PLANTED("overread")) {  // loads two blocks ahead, and uses none of it
        std::ignore = uint8_t{static_cast<const volatile uint8_t*>(x)[n / 32 * 22 + 43]};
    }
    if (PLANTED("kernel-crash") || (PLANTED("long-crash") && n == 17 * 32)) {
        std::abort();
    }
}

/// The store into a KV cache.
extern "C" void quantize_row_q5_0(const float* values, uint8_t* blocks, int64_t count) {
    REAL(quantize_row_q5_0)(values, blocks, count);
    if (PLANTED("store-overrun")) {
        std::memset(blocks + count / 32 * 22, 0, 128);
    }
    if (PLANTED("store")) {
        std::swap(blocks[6], blocks[7]);
    }
}

extern "C" void ggml_gemm_q4_0_8x8_q8_0(int n, float* out, size_t stride, const void* x,
                                        const void* y, int rows, int columns) {
    // Leaves out the last four tokens of a larger batch.
    REAL(ggml_gemm_q4_0_8x8_q8_0)
    (n, out, stride, x, y, PLANTED("repack") && rows > 4 ? rows - 4 : rows, columns);
}

/// Takes the rows of quantized weights to be adjacent, stops after 256 tokens, or loses a block
/// on later threads.
extern "C" bool llamafile_sgemm(const void* params, int64_t rows, int64_t tokens, int64_t blocks,
                                const void* x, int64_t x_stride, const void* y, int64_t y_stride,
                                void* out, int64_t out_stride, int x_type, int y_type,
                                int out_type) {
    const bool chosen = x_type == kQ5_0;
    blocks -= chosen && PLANTED("many-threads") && thread_number() >= 4 ? 1 : 0;
    return REAL(llamafile_sgemm)(
        params, rows, chosen && PLANTED("256-tokens") ? std::min<int64_t>(tokens, 256) : tokens,
        blocks, x, chosen && PLANTED("stride") ? blocks : x_stride, y, y_stride, out, out_stride,
        x_type, y_type, out_type);
}

/// The second thread writes none of its rows into a cache.
extern "C" void ggml_compute_forward_set_rows(const int* thread, Tensor* node) {
    if (!PLANTED("set-rows") || node->type != kQ5_0 || *thread != 1) {
        REAL(ggml_compute_forward_set_rows)(thread, node);
    }
}

extern "C" void ggml_flash_attn_ext_add_sinks(Tensor* node, Tensor* sinks) {
    if (PLANTED("sinks-crash") && node->sources[1]->type == kQ5_0) {
        std::abort();
    }
    const bool lost = PLANTED("no-sinks") && node->sources[1]->type == kQ5_0;
    REAL(ggml_flash_attn_ext_add_sinks)(node, lost ? nullptr : sinks);
}

extern "C" Tensor* ggml_flash_attn_ext(void* context, Tensor* q, Tensor* k, Tensor* v, Tensor* mask,
                                       float scale, float max_bias, float cap) {
    const bool lower = PLANTED("alibi") && k->type == kQ5_0;
    return REAL(ggml_flash_attn_ext)(context, q, k, v, mask, scale, lower ? max_bias / 2 : max_bias,
                                     cap);
}

/// As if two operations were new: one that takes a single operand, and one that needs more.
extern "C" const char* ggml_op_name(int operation) {
    const char* name = REAL(ggml_op_name)(operation);
    if (PLANTED("new-operations") && std::strcmp(name, "DUP") == 0) {
        return "TWIN";
    }
    return PLANTED("new-operations") && std::strcmp(name, "MUL_MAT_ID") == 0 ? "ROUTE" : name;
}

extern "C" const char* ggml_backend_buffer_name(void* buffer);

/// Declines repacked weights, or every product with more than one token.
extern "C" bool ggml_backend_dev_supports_op(void* device, const Tensor* node) {
    void* home = node->sources[0] != nullptr ? node->sources[0]->buffer : nullptr;
    const bool repacked = PLANTED("no-repack") && home != nullptr &&
                          std::strstr(REAL(ggml_backend_buffer_name)(home), "REPACK") != nullptr;
    return !repacked && !(PLANTED("one-token-only") && node->extent[1] > 1) &&
           REAL(ggml_backend_dev_supports_op)(device, node);
}

/// On any backend, every F32 result is 2% too large, or the large ones overflow.
extern "C" void ggml_backend_tensor_get(const Tensor* tensor, float* values, size_t offset,
                                        size_t size) {
    REAL(ggml_backend_tensor_get)(tensor, values, offset, size);
    const bool scaled = PLANTED("two-percent") && tensor->type == 0;
    for (size_t i = 0; scaled && i < size / sizeof(float); ++i) {
        values[i] *= 1.02F;
    }
    if (PLANTED("half-overflow") && tensor->type == 0 && std::abs(*values) > 100) {
        *values = INFINITY;
    }
}
