// Faults in a model's graph, its memory, its adapters and its tokenizer, and in activations.

#include <cstdint>

#include "plant.h"

extern "C" {

void* ggml_rope_ext(void* context, void* values, void* positions, void* factors, int dimensions,
                    int mode, int original, float base, float scale, float ext, float attention,
                    float fast, float slow) {
    constexpr int kNeox = 2;
    return REAL(ggml_rope_ext)(context, values, positions, factors, dimensions,
                               PLANTED("rope-kind") && mode == kNeox ? 0 : mode, original, base,
                               scale, PLANTED("no-yarn") ? 0 : ext, attention, fast, slow);
}

void* ggml_rms_norm(void* context, void* values, float epsilon) {
    return REAL(ggml_rms_norm)(context, values, epsilon * (PLANTED("other-rounding") ? 1.001F : 1));
}

void* ggml_pad_reflect_1d(void* context, void* values, int before, int after) {
    const int shift = PLANTED("padding-sides") ? after - before : 0;
    return REAL(ggml_pad_reflect_1d)(context, values, before + shift, after - shift);
}

void* ggml_cumsum(void* context, void* values) {
    const auto is_contiguous =
        reinterpret_cast<bool (*)(void*)>(dlsym(RTLD_NEXT, "ggml_is_contiguous"));
    if (PLANTED("no-views") && !is_contiguous(values)) {
        std::abort();
    }
    return REAL(ggml_cumsum)(context, values);
}

bool llama_memory_seq_rm(void* memory, int32_t sequence, int32_t from, int32_t to) {
    return REAL(llama_memory_seq_rm)(memory, PLANTED("all-is-first") && sequence < 0 ? 0 : sequence,
                                     from, to);
}

void llama_memory_seq_add(void* memory, int32_t sequence, int32_t from, int32_t to,
                          int32_t distance) {
    REAL(llama_memory_seq_add)
    (memory, sequence, from + (PLANTED("shift-start") && distance < 0 ? 1 : 0), to, distance);
}

void llama_memory_seq_cp(void* memory, int32_t source, int32_t target, int32_t from, int32_t to) {
    REAL(llama_memory_seq_cp)(memory, source, target, from, to);
    if (PLANTED("copy-loses-one")) {
        reinterpret_cast<bool (*)(void*, int32_t, int32_t, int32_t)>(
            dlsym(RTLD_NEXT, "llama_memory_seq_rm"))(memory, target, 0, 1);
    }
}

bool llama_memory_can_shift(void* memory) {
    return !PLANTED("cannot-shift") && REAL(llama_memory_can_shift)(memory);
}

size_t llama_state_seq_get_data_ext(void* context, uint8_t* bytes, size_t size, int32_t sequence,
                                    uint32_t flags) {
    if (PLANTED("save-aborts")) {
        std::abort();
    }
    return REAL(llama_state_seq_get_data_ext)(context, bytes, size, sequence, flags);
}

int32_t llama_set_adapters_lora(void* context, void** adapters, size_t count, float* scales) {
    float one = 1;
    return REAL(llama_set_adapters_lora)(context, adapters, count,
                                         PLANTED("adapter-scale") ? &one : scales);
}

int32_t llama_set_adapter_cvec(void* context, const float* values, size_t count, int32_t width,
                               int32_t first, int32_t last) {
    return REAL(llama_set_adapter_cvec)(context, PLANTED("no-control") ? nullptr : values, count,
                                        width, first, last);
}

void quantize_row_q8_0(const float* values, void* blocks, int64_t count) {
    REAL(quantize_row_q8_0)(values, blocks, count);
    for (int64_t first = 0; PLANTED("biased-activations") && first < count; first += 32) {
        float largest = 1e-30F;
        for (int i = 0; i < 32; ++i) {
            largest = __builtin_fabsf(values[first + i]) > largest
                          ? __builtin_fabsf(values[first + i])
                          : largest;
        }
        int8_t* steps = static_cast<int8_t*>(blocks) + first / 32 * 34 + 2;
        for (int i = 0; i < 32; ++i) {
            const float exact = values[first + i] * 127 / largest;
            steps[i] = static_cast<int8_t>(exact + (exact < 0 ? -0.4F : 0.4F));
        }
    }
}
}
