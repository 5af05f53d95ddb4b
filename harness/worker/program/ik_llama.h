#pragma once

// llama.cpp's names for what ik_llama.cpp has. That fork dates from before ggml had devices, so its
// CPU backend stands for the only one.

#include <strings.h>
#include <array>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <sstream>
#include <string>
#include <vector>

#include "ggml-backend.h"
#include "llama.h"

// The fork's own would start a debugger, whose backtrace takes seconds and buries the message.
#ifndef QUANTGATE_STATIC
extern "C" void ggml_abort(const char* file, int line, const char* format, ...) {
    std::va_list arguments;
    va_start(arguments, format);
    std::fprintf(stderr, "%s:%d: ", file, line);
    std::vfprintf(stderr, format, arguments);
    std::fputc('\n', stderr);
    std::abort();
}
#endif

using ggml_type_traits = ggml_type_traits_t;

/// The fork's own decoder leaves this type's 16 rows interleaved, two values at a time.
inline void decode_bf16_r16(const void* data, float* out, int64_t count) {
    const auto* values = static_cast<const ggml_bf16_t*>(data);
    for (int64_t i = 0; i < count; ++i) {
        out[i / 2 % 16 * (count / 16) + i / 32 * 2 + i % 2] = ggml_bf16_to_fp32(values[i]);
    }
}

inline const ggml_type_traits* ggml_get_type_traits(ggml_type type) {
    static std::array<ggml_type_traits, GGML_TYPE_COUNT> table;
    ggml_type_traits& traits = table.at(type) = ggml_internal_get_type_traits(type);
    if (type == GGML_TYPE_BF16_R16) {
        traits.to_float = decode_bf16_r16;
    } else if (type == GGML_TYPE_I2_S) {  // BitNet's files are only read, and have a scale a tensor
        traits.to_float = nullptr;
    }
    return &traits;
}

enum { GGML_BACKEND_DEVICE_TYPE_CPU, GGML_BACKEND_DEVICE_TYPE_ACCEL };
using ggml_backend_dev_t = ggml_backend_t;
using ggml_backend_reg_t = ggml_backend_t;

inline ggml_backend_dev_t ggml_backend_dev_get(size_t /*index*/) {
    static ggml_backend_t cpu = ggml_backend_cpu_init();
    return cpu;
}

// clang-format off
inline size_t ggml_backend_dev_count() { return 1; }
inline ggml_backend_dev_t ggml_backend_dev_by_type(int) { return ggml_backend_dev_get(0); }
inline int ggml_backend_dev_type(ggml_backend_dev_t) { return GGML_BACKEND_DEVICE_TYPE_CPU; }
inline ggml_backend_reg_t ggml_backend_dev_backend_reg(ggml_backend_dev_t cpu) { return cpu; }
inline ggml_backend_dev_t ggml_backend_reg_dev_get(ggml_backend_reg_t cpu, size_t /*index*/) { return cpu; }
inline ggml_backend_t ggml_backend_dev_init(ggml_backend_dev_t, const char*) { return ggml_backend_cpu_init(); }
inline size_t ggml_backend_reg_count() { return 0; }
inline void ggml_backend_load(const char*) {}
inline void ggml_backend_load_all_from_path(const char*) {}
inline void ggml_backend_unload(ggml_backend_reg_t) {}
// clang-format on
constexpr auto ggml_backend_reg_get = ggml_backend_dev_get;
constexpr auto ggml_backend_dev_name = ggml_backend_name;
constexpr auto ggml_backend_dev_description = ggml_backend_name;
constexpr auto ggml_backend_dev_buffer_type = ggml_backend_get_default_buffer_type;
constexpr auto llama_model_free = llama_free_model;

/// A build with a GPU would hand it large batches, so it has no device that is just the CPU.
inline ggml_backend_dev_t ggml_backend_dev_by_name(const char* name) {
    return strcasecmp(name, "cpu") == 0 && ggml_backend_reg_get_count() == 1
               ? ggml_backend_dev_get(0)
               : nullptr;
}

inline bool ggml_backend_dev_supports_op(ggml_backend_dev_t cpu, const ggml_tensor* node) {
    return ggml_backend_supports_op(cpu, node);
}

struct ggml_backend_feature {
    const char* name;
    const char* value;
};

using ggml_backend_get_features_t = ggml_backend_feature* (*)(ggml_backend_reg_t);
using ggml_backend_set_n_threads_t = decltype(&ggml_backend_cpu_set_n_threads);
using ggml_backend_dev_get_extra_bufts_t = ggml_backend_buffer_type_t* (*)(ggml_backend_dev_t);

/// The system information reads "AVX = 1 | AVX512 = 0 | ".
inline ggml_backend_feature* cpu_features(ggml_backend_reg_t /*cpu*/) {
    static std::vector<std::string> names;
    static std::vector<ggml_backend_feature> features;
    names.clear();
    features.clear();
    std::istringstream text(llama_print_system_info());
    for (std::string name, equals, value, bar; text >> name >> equals >> value >> bar;) {
        names.insert(names.end(), value == "1" ? 1 : 0, name);
    }
    for (const std::string& name : names) {
        features.push_back({name.c_str(), "1"});
    }
    features.push_back({});
    return features.data();
}

inline void* ggml_backend_reg_get_proc_address(ggml_backend_reg_t /*cpu*/, std::string_view name) {
    return name == "ggml_backend_get_features" ? reinterpret_cast<void*>(cpu_features)
           : name == "ggml_backend_set_n_threads"
               ? reinterpret_cast<void*>(ggml_backend_cpu_set_n_threads)
               : nullptr;
}

inline int32_t llama_tokenize(const llama_vocab* vocab, auto... rest) {
    return llama_vocab_tokenize(vocab, rest...);
}

inline int32_t llama_token_to_piece(const llama_vocab* vocab, auto... rest) {
    return llama_token_to_piece_vocab(vocab, rest...);
}
