// llama_model_quantize, and the point at which it calls ggml's quantizers.

#include <dlfcn.h>

#include <cstring>
#include <string>
#include <type_traits>
#include <unordered_map>
#include <vector>

#include "harness/adapter/internal.h"
#include "llama.h"

// Shared libraries find this definition before ggml's. A static build is linked with --wrap.
#ifdef QUANTGATE_STATIC
#define QUANTGATE_INTERPOSER __wrap_ggml_quantize_chunk
extern "C" decltype(ggml_quantize_chunk) __real_ggml_quantize_chunk;
#else
#define QUANTGATE_INTERPOSER ggml_quantize_chunk
#endif

namespace quantgate::adapter {
namespace {

#ifdef QUANTGATE_STATIC
auto* const ggml_quantizer = __real_ggml_quantize_chunk;
#else
auto* const ggml_quantizer =
    reinterpret_cast<decltype(&ggml_quantize_chunk)>(dlsym(RTLD_NEXT, "ggml_quantize_chunk"));
#endif

RowQuantizer* row_quantizer = nullptr;

size_t quantize_rows(const Rows& rows) {
    return ggml_quantizer(static_cast<ggml_type>(rows.type), rows.values.data(), rows.out.data(), 0,
                          std::ssize(rows.values) / rows.columns, rows.columns,
                          rows.importance.data());
}

template <typename Pointer> using Pointee = std::remove_cv_t<std::remove_pointer_t<Pointer>>;

/// The imatrix is a void* to a C++ map in older builds, and a null-terminated array in newer ones.
template <typename Params>
uint32_t with_imatrix(const char* source, const char* target, Params params, const Recipe& recipe) {
    using Entry = Pointee<decltype(params.imatrix)>;
    if constexpr (std::is_void_v<Entry>) {
        std::unordered_map<std::string, std::vector<float>> entries;
        for (const auto& [tensor, values] : recipe.imatrix) {
            entries[tensor].assign(values.begin(), values.end());
        }
        params.imatrix = &entries;
        return llama_model_quantize(source, target, &params);
    } else {
        std::vector<Entry> entries;
        for (const auto& [tensor, values] : recipe.imatrix) {
            entries.push_back({tensor, values.data(), values.size()});
        }
        entries.push_back({});
        params.imatrix = entries.data();
        return llama_model_quantize(source, target, &params);
    }
}

/// Overrides went the same way, and the oldest builds have none.
template <typename Params>
uint32_t with_overrides(const char* source, const char* target, Params params, const Recipe& recipe,
                        bool& declined) {
    if (recipe.overrides.empty()) {
        return with_imatrix(source, target, params, recipe);
    }
    if constexpr (requires { params.tt_overrides; }) {
        std::vector<Pointee<decltype(params.tt_overrides)>> entries;
        for (const auto& [pattern, type] : recipe.overrides) {
            entries.push_back({pattern, static_cast<ggml_type>(type)});
        }
        entries.push_back({nullptr, GGML_TYPE_COUNT});
        params.tt_overrides = entries.data();
        return with_imatrix(source, target, params, recipe);
    } else if constexpr (requires { params.tensor_types; }) {
        std::vector<std::pair<std::string, int>> entries;
        for (const auto& [pattern, type] : recipe.overrides) {
            entries.emplace_back(pattern, type);
        }
        params.tensor_types = &entries;
        return with_imatrix(source, target, params, recipe);
    }
    declined = true;
    return 1;
}

}  // namespace

bool quantize_model(const char* source, const char* target, const Recipe& recipe) {
    const auto type = [](int id) { return id < 0 ? GGML_TYPE_COUNT : static_cast<ggml_type>(id); };
    llama_model_quantize_params params = llama_model_quantize_default_params();
    params.ftype = static_cast<llama_ftype>(recipe.preset);
    params.nthread = recipe.threads;
    params.pure = recipe.pure;
    params.output_tensor_type = type(recipe.output_type);
    params.token_embedding_type = type(recipe.embedding_type);
    bool declined = false;
    llama_log_set(
        [](ggml_log_level, const char* text, void* flag) {
            *static_cast<bool*>(flag) |= std::strstr(text, "invalid output file type") != nullptr;
            std::fputs(text, stderr);
        },
        &declined);
    row_quantizer = recipe.quantizer;
    const uint32_t status = with_overrides(source, target, params, recipe, declined);
    row_quantizer = nullptr;
    llama_log_set(nullptr, nullptr);
    if (status != 0 && !declined) {
        fail("llama_model_quantize failed");
    }
    return status == 0;
}

}  // namespace quantgate::adapter

extern "C" size_t QUANTGATE_INTERPOSER(ggml_type type, const float* src, void* dst, int64_t start,
                                       int64_t nrows, int64_t n_per_row, const float* imatrix) {
    using namespace quantgate::adapter;
    if (row_quantizer == nullptr) {
        return ggml_quantizer(type, src, dst, start, nrows, n_per_row, imatrix);
    }
    const size_t row_size = ggml_row_size(type, n_per_row);
    return row_quantizer->quantize(
        {type,
         {src + start, static_cast<size_t>(nrows * n_per_row)},
         n_per_row,
         {imatrix, imatrix != nullptr ? static_cast<size_t>(n_per_row) : 0},
         {static_cast<char*>(dst) + start / n_per_row * row_size, nrows * row_size}},
        quantize_rows);
}
