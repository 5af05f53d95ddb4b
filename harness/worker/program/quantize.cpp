// llama_model_quantize, and the point at which it calls ggml's quantizers.

#include <atomic>
#include <cstdio>
#include <cstring>
#include <mutex>
#include <string>
#include <type_traits>
#include <unordered_map>
#include <vector>

#include "harness/worker/program/adapter.h"
#include "harness/worker/program/entries.h"
#include "harness/worker/program/platform.h"
#include "harness/worker/program/poison.h"
#include "llama.h"

// Linux's shared libraries find this definition before ggml's, and those of Windows and macOS
// are redirected to it. A static build is linked with --wrap.
#ifdef QUANTGATE_STATIC
#define QUANTGATE_INTERPOSER __wrap_ggml_quantize_chunk
extern "C" decltype(ggml_quantize_chunk) __real_ggml_quantize_chunk;
#elif defined(_WIN32) || defined(__APPLE__)
#define QUANTGATE_INTERPOSER quantgate_quantize_chunk
#else
#define QUANTGATE_INTERPOSER ggml_quantize_chunk
#endif
extern "C" decltype(ggml_quantize_chunk) QUANTGATE_INTERPOSER;

namespace quantgate::adapter {
namespace {

#ifdef QUANTGATE_STATIC
auto* const ggml_quantizer = __real_ggml_quantize_chunk;
#else
auto* const ggml_quantizer = reinterpret_cast<decltype(&ggml_quantize_chunk)>(
    platform::find_function("ggml_quantize_chunk"));
#endif

/// Set while a model is quantized.
const QuantizeModel* quantizing = nullptr;
std::string last_log;

/// llama.cpp maps the source, and would end up holding all of it beside its own buffers.
void release_source(size_t values) {
    constexpr size_t kEvery = size_t{1} << 24;
    static std::atomic<size_t> seen = 0;
    if ((seen += values) % kEvery < values) {
        for (const std::string& part : quantizing->source_parts) {
            platform::release_mappings(part);
        }
    }
}

/// Quantizes a tensor once for all the presets that give it the same type. The build still chooses
/// every type and writes the file.
template <typename... UserData>
size_t quantize_rows(TensorPiece rows, std::span<char> out, UserData... user_data) {
    static std::mutex one_at_a_time;
    if (quantizing->options.blank) {
        std::memset(out.data(), 0, out.size());
        return out.size();
    }
    const std::span<const float> values = rows.values;
    release_source(values.size());
    // Threaded quantizing comes in smaller pieces, and 8-bit types cost less than their hash.
    const bool shared =
        quantizing->share_tensors && values.size() >= 32768 && out.size() < values.size();
    CachedTensor cached;
    if (shared) {
        const std::lock_guard lock(one_at_a_time);
        for (size_t first = 0; first < values.size(); first += kBulkValues) {
            rows.values = values.subspan(first, std::min(kBulkValues, values.size() - first));
            rows.last = first + kBulkValues >= values.size();
            cached = call_back(rows);
        }
    }
    if (cached.bytes && cached.bytes->size() == out.size()) {
        std::memcpy(out.data(), cached.bytes->data(), out.size());
        return out.size();
    }
    // An uninitialised read then goes the same way on every machine. A small value keeps the
    // index that it becomes inside the quantizer's tables, where ggml notices it.
    poison_stack(8);
    const size_t size = ggml_quantizer(native(rows.type), values.data(), out.data(), 0,
                                       std::ssize(values) / rows.columns, rows.columns,
                                       rows.importance.data(), user_data...);
    if (shared && size == out.size()) {
        const std::lock_guard lock(one_at_a_time);
        call_back(TensorBytes{cached.key, out, serve(ListEntered())});
    }
    return size;
}

template <typename Pointer> using Pointee = std::remove_cv_t<std::remove_pointer_t<Pointer>>;

/// The imatrix is a void* to a C++ map in older builds, and a null-terminated array in newer ones.
template <typename Params>
uint32_t with_imatrix(const char* source, const char* target, Params params,
                      const QuantizeModel& recipe) {
    using Entry = Pointee<decltype(params.imatrix)>;
    if (recipe.imatrix.empty()) {
        return llama_model_quantize(source, target, &params);
    }
    if constexpr (std::is_void_v<Entry>) {
        std::unordered_map<std::string, std::vector<float>> entries(recipe.imatrix.begin(),
                                                                    recipe.imatrix.end());
        params.imatrix = &entries;
        return llama_model_quantize(source, target, &params);
    } else {
        std::vector<Entry> entries;
        for (const auto& [tensor, values] : recipe.imatrix) {
            entries.push_back({tensor.c_str(), values.data(), values.size()});
        }
        entries.push_back({});
        params.imatrix = entries.data();
        return llama_model_quantize(source, target, &params);
    }
}

/// Overrides went the same way, and the oldest builds have none.
template <typename Params>
uint32_t with_overrides(const char* source, const char* target, Params params,
                        const QuantizeModel& recipe, bool& declined) {
    if (recipe.overrides.empty()) {
        return with_imatrix(source, target, params, recipe);
    }
    if constexpr (requires { params.tt_overrides; }) {
        std::vector<Pointee<decltype(params.tt_overrides)>> entries;
        for (const auto& [pattern, type] : recipe.overrides) {
            entries.push_back({pattern.c_str(), native(type)});
        }
        entries.push_back({nullptr, GGML_TYPE_COUNT});
        params.tt_overrides = entries.data();
        return with_imatrix(source, target, params, recipe);
    } else if constexpr (requires { params.tensor_types; }) {
        auto entries = recipe.overrides;
        params.tensor_types = &entries;
        return with_imatrix(source, target, params, recipe);
    } else if constexpr (requires { params.custom_quants; }) {
        auto entries = recipe.overrides;
        params.custom_quants = &entries;
        return with_imatrix(source, target, params, recipe);
    }
    declined = true;
    return 1;
}

llama_model_kv_override override_of(const MetadataOverride& wanted) {
    llama_model_kv_override entry{};
    entry.tag = static_cast<llama_model_kv_override_type>(wanted.kind);
    wanted.key.copy(entry.key, sizeof entry.key - 1);
    if (wanted.kind == MetadataOverride::Kind::integer) {
        entry.val_i64 = static_cast<int64_t>(wanted.number);
    } else if (wanted.kind == MetadataOverride::Kind::real) {
        entry.val_f64 = wanted.number;
    } else if (wanted.kind == MetadataOverride::Kind::flag) {
        entry.val_bool = wanted.number != 0;
    } else {
        wanted.text.copy(entry.val_str, sizeof entry.val_str - 1);
    }
    return entry;
}

template <typename Params>
uint32_t with_options(Params params, const QuantizeModel& recipe, bool& declined) {
    const QuantizeOptions& options = recipe.options;
    params.quantize_output_tensor &= !options.leave_output;
    params.only_copy |= options.only_copy;
    params.allow_requantize |= options.requantize;
    params.keep_split |= options.keep_split;
    std::vector<int32_t> pruned = options.pruned;
    pruned.push_back(-1);
    std::vector<llama_model_kv_override> metadata(options.metadata.size() + 1);
    for (size_t i = 0; i < options.metadata.size(); ++i) {
        metadata[i] = override_of(options.metadata[i]);
    }
    if constexpr (requires { params.tt_overrides; }) {
        params.dry_run |= options.dry_run;
        params.prune_layers = options.pruned.empty() ? nullptr : pruned.data();
        params.kv_overrides = options.metadata.empty() ? nullptr : metadata.data();
    }
    if constexpr (requires { params.max_buf_size; }) {
        params.max_buf_size = options.buffer > 0 ? options.buffer : params.max_buf_size;
    }
    return with_overrides(recipe.source.c_str(), recipe.target.c_str(), params, recipe, declined);
}

struct Log {
    bool declined = false;
    std::string text;  ///< Of a dry run.
};

void note_line(ggml_log_level level, const char* text, void* data) {
    Log& log = *static_cast<Log*>(data);
    log.declined |=
        std::strstr(text, "invalid output file type") != nullptr ||
        std::strstr(text, "no tensor type fallback") != nullptr ||
        (quantizing->imatrix.empty() && std::strstr(text, "importance matrix") != nullptr);
    if (level != GGML_LOG_LEVEL_INFO || std::strstr(text, "llama_model_loader") != text) {
        last_log += text;
    }
    if (quantizing->options.dry_run && level != GGML_LOG_LEVEL_ERROR) {
        log.text += text;
    } else {
        std::fputs(text, stderr);
    }
}

bool quantize_model(const QuantizeModel& request, Log& log) {
    const auto type = [](int id) { return id < 0 ? GGML_TYPE_COUNT : native(id); };
    llama_model_quantize_params params = llama_model_quantize_default_params();
    params.ftype = static_cast<llama_ftype>(request.preset);
    params.nthread = platform::make_room_for(request.threads);
    params.pure |= request.pure;
    params.output_tensor_type = type(request.output_type);
    params.token_embedding_type = type(request.embedding_type);
    llama_log_set(note_line, &log);
    platform::redirect("ggml_quantize_chunk", reinterpret_cast<void*>(QUANTGATE_INTERPOSER));
    quantizing = &request;
    last_log.clear();
    const uint32_t status = with_options(params, request, log.declined);
    quantizing = nullptr;
    llama_log_set(nullptr, nullptr);
    if (status != 0 && !log.declined && !request.options.may_refuse) {
        fail("llama_model_quantize failed");
    }
    return status == 0;
}

}  // namespace

bool serve(const QuantizeModel& request) {
    Log log;
    return quantize_model(request, log);
}

std::string serve(const LastLog& /*request*/) {
    return last_log;
}

DryRun::Reply serve(const DryRun& request) {
    QuantizeModel recipe = request.recipe;
    recipe.options.dry_run = true;
    // No file can be made there, so a build that did write could not fill the disk.
    recipe.target = recipe.source + "/nowhere";
    Log log;
    return quantize_model(recipe, log) ? std::optional(log.text) : std::nullopt;
}

}  // namespace quantgate::adapter

extern "C" size_t QUANTGATE_INTERPOSER(
    ggml_type type, const float* src, void* dst, int64_t start, int64_t nrows, int64_t n_per_row,
    const float* imatrix QUANTGATE_USER_DATA(const quantize_user_data* data)) {
    using namespace quantgate::adapter;
    if (quantizing == nullptr) {
        return ggml_quantizer(type, src, dst, start, nrows, n_per_row,
                              imatrix QUANTGATE_USER_DATA(data));
    }
    const size_t row_size = ggml_row_size(type, n_per_row);
    return quantize_rows({type,
                          n_per_row,
                          {imatrix, imatrix != nullptr ? static_cast<size_t>(n_per_row) : 0},
                          {src + start, static_cast<size_t>(nrows * n_per_row)}},
                         {static_cast<char*>(dst) + start / n_per_row * row_size,
                          nrows * row_size} QUANTGATE_USER_DATA(data));
}
