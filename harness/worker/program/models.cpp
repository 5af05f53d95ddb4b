// llama.h's API from February 2025 on. Set few fields: their layout and defaults keep changing.

#include <algorithm>
#include <cstring>
#include <string>
#include <utility>
#include <vector>

#include "harness/worker/program/adapter.h"
#include "harness/worker/program/flags.h"
#include "harness/worker/program/loaded.h"
#include "harness/worker/program/modes.h"
#include "llama.h"

namespace quantgate::adapter {
namespace {

std::string way_read;  ///< Of a model whose weights may be kept.
Watch watch;

template <typename Params> void set_flash_attention(Params& params, bool on) {
    if constexpr (requires { params.flash_attn_type; }) {
        using Choice = decltype(params.flash_attn_type);
        params.flash_attn_type =
            on ? Choice::LLAMA_FLASH_ATTN_TYPE_ENABLED : Choice::LLAMA_FLASH_ATTN_TYPE_DISABLED;
    } else {
        params.flash_attn = on;
    }
}

template <typename Params> void set_repack(Params& params, bool on) {
    if constexpr (requires { params.use_extra_bufts; }) {
        params.use_extra_bufts = on;
    }
}

/// What is not asked for stays as the build has it.
template <typename Params> void set_cache_layout(Params& params, const Settings& settings) {
    if constexpr (requires { params.kv_unified; }) {
        params.kv_unified |= settings.unified;
        params.swa_full &= !settings.windowed;
    }
}

template <typename Params> void do_without_mmap(Params& params, bool direct) {
    if constexpr (requires { params.load_mode; }) {
        using LoadMode = decltype(params.load_mode);
        params.load_mode =
            direct ? LoadMode::LLAMA_LOAD_MODE_DIRECT_IO : LoadMode::LLAMA_LOAD_MODE_NONE;
    } else {
        params.use_mmap = false;
    }
    if constexpr (requires { params.use_direct_io; }) {
        params.use_direct_io = direct;
    }
}

template <typename Model> int32_t detokenize(const Model* owner, auto... rest) {
    if constexpr (requires { llama_detokenize(llama_model_get_vocab(owner), rest...); }) {
        return llama_detokenize(llama_model_get_vocab(owner), rest...);
    } else {
        return 0;
    }
}

template <typename Params> void set_offload(Params& params, bool on) {
    if constexpr (requires { params.op_offload; }) {
        params.op_offload = on;
    }
}

template <typename Params> void set_devices(Params& params, ggml_backend_dev_t offloaded_to) {
    static std::array<ggml_backend_dev_t, 3> devices{};  // the model keeps the pointer
    devices = {offloaded_to};
    if constexpr (requires { params.devices = devices.data(); }) {
        params.devices = devices.data();
        if (mode == Mode::split_layers || mode == Mode::split_tensors) {
            devices[1] = second_device();
            // Not every header names the split by tensors.
            params.split_mode =
                static_cast<decltype(params.split_mode)>(mode == Mode::split_layers ? 1 : 3);
        }
    }
}

/// ik_llama.cpp fuses products with what follows them, which would hide them from a watch.
template <typename Params> void keep_products_apart(Params& params) {
    if constexpr (requires { params.fused_up_gate; }) {
        params.fused_up_gate = params.fused_moe_up_gate = false;
    }
}

template <typename Model> Token end_of_turn(const Model* owner) {
    if constexpr (requires { llama_vocab_eot(llama_model_get_vocab(owner)); }) {
        return llama_vocab_eot(llama_model_get_vocab(owner));
    } else {
        return llama_token_eot(owner);
    }
}

/// The tensor's bytes: its own if the host holds them, or else a copy in `room`.
const char* contents(const ggml_tensor* tensor, std::vector<char>& room) {
    if (ggml_backend_buffer_is_host(tensor->buffer)) {
        return static_cast<const char*>(tensor->data);
    }
    room.resize(ggml_nbytes(tensor));
    ggml_backend_tensor_get(tensor, room.data(), 0, room.size());
    return room.data();
}

std::span<const float> row_of(const ggml_tensor* tensor, const char* bytes, int64_t inner,
                              int64_t outer) {
    const char* row = &bytes[outer * tensor->nb[2] + inner % tensor->ne[1] * tensor->nb[1]];
    return {reinterpret_cast<const float*>(row), static_cast<size_t>(tensor->ne[0])};
}

/// A bool, or in ik_llama.cpp an int.
using Flag = std::invoke_result_t<ggml_backend_sched_eval_callback, ggml_tensor*, bool, void*>;

/// Shows the driver the watched products with the model's own tensors.
Flag observe_node(ggml_tensor* node, bool ask, void* /*unused*/) {
    const bool routed = node->op == GGML_OP_MUL_MAT_ID;
    if (ask) {
        return (routed || node->op == GGML_OP_MUL_MAT) && node->src[1]->type == GGML_TYPE_F32 &&
               std::string_view(node->src[0]->name).ends_with(".weight") &&
               std::string_view(node->src[0]->name).starts_with(watch.prefix);
    }
    const ggml_tensor* weights = node->src[0];
    std::array<std::vector<char>, 3> copies;
    const char* inputs = contents(node->src[1], copies[0]);
    const char* outputs = watch.outputs ? contents(node, copies[1]) : nullptr;
    const char* ids = routed ? contents(node->src[2], copies[2]) : nullptr;
    Products products;
    const size_t row_size = node->src[1]->ne[0] + (watch.outputs ? node->ne[0] : 0);
    for (int64_t outer = 0; outer < node->ne[2]; ++outer) {
        for (int64_t inner = 0; inner < node->ne[1]; ++inner) {
            auto expert = static_cast<int32_t>(outer * weights->ne[2] / node->ne[2]);
            if (routed) {
                const size_t* strides = node->src[2]->nb;
                std::memcpy(&expert, &ids[outer * strides[1] + inner * strides[0]], sizeof expert);
            }
            products.rows.push_back(
                {weights->name, expert, weights->ne[2], row_of(node->src[1], inputs, inner, outer),
                 watch.outputs ? row_of(node, outputs, inner, outer) : std::span<const float>()});
            if (products.rows.size() * row_size >= kBulkValues) {
                call_back(products);
                products.rows.clear();
            }
        }
    }
    call_back(products);
    return true;
}

void close_model() {
    llama_free(std::exchange(loaded, nullptr));
    llama_model_free(std::exchange(model, nullptr));
    way_read.clear();
}

void open_model(const std::string& path, const llama_model_params& params) {
    close_model();
    model_path = path;
    model = llama_model_load_from_file(path.c_str(), params);
    if (model == nullptr) {
        fail("llama_model_load_from_file failed");
    }
}

/// Returns the build's warnings.
std::string load_vocabulary(const std::string& path, const LlamaFlags& flags) {
    llama_model_params params = llama_model_default_params();
    set_flags(params, flags);
    params.vocab_only = true;
    std::string warnings;
    llama_log_set(
        [](ggml_log_level level, const char* line, void* text) {
            static_cast<std::string*>(text)->append(level == GGML_LOG_LEVEL_WARN ? line : "");
            std::fputs(line, stderr);
        },
        &warnings);
    open_model(path, params);
    llama_log_set(nullptr, nullptr);
    return warnings;
}

}  // namespace

Done serve(const CloseModel& /*request*/) {
    close_model();
    return {};
}

Tokenized serve(const Tokenize& request) {
    Tokenized result{
        .warnings = request.model.empty() ? "" : load_vocabulary(request.model, request.flags)};
    const llama_vocab* vocab = llama_model_get_vocab(model);
    const auto run = [&](size_t room) {
        result.tokens.resize(room);
        return llama_tokenize(vocab, request.text.data(), static_cast<int32_t>(request.text.size()),
                              result.tokens.data(), static_cast<int32_t>(room), request.add_special,
                              request.parse_special);
    };
    const int32_t count = run(request.text.size() + 2);
    result.tokens.resize(count < 0 ? run(-count) : count);
    result.bos = llama_vocab_get_add_bos(vocab) ? llama_vocab_bos(vocab) : -1;
    result.special = {llama_vocab_bos(vocab), llama_vocab_eos(vocab), end_of_turn(model)};
    return result;
}

std::string serve(const Spell& request) {
    std::string text;
    std::array<char, 4096> piece{};
    for (const Token token : request.tokens) {
        const int32_t size =
            llama_token_to_piece(llama_model_get_vocab(model), token, piece.data(), piece.size(),
                                 /*lstrip=*/0, request.special);
        text.append(piece.data(), std::max(size, 0));
    }
    return text;
}

std::string serve(const Detokenize& request) {
    std::string text(256 * request.tokens.size(), 0);
    text.resize(std::max(
        0, detokenize(model, request.tokens.data(), static_cast<int32_t>(request.tokens.size()),
                      text.data(), static_cast<int32_t>(text.size()),
                      /*remove_special=*/true, /*unparse_special=*/true)));
    return text;
}

std::vector<Token> serve(const ListEndings& /*request*/) {
    const llama_vocab* vocab = llama_model_get_vocab(model);
    std::vector<Token> endings;
    for (Token token = 0; token < llama_vocab_n_tokens(vocab); ++token) {
        endings.insert(endings.end(), llama_vocab_is_eog(vocab, token) ? 1 : 0, token);
    }
    return endings;
}

Done serve(const LoadModel& request) {
    const Settings& settings = request.settings;
    const bool offload =
        !settings.cpu_only && ggml_backend_dev_type(device()) != GGML_BACKEND_DEVICE_TYPE_CPU;
    llama_model_params model_params = llama_model_default_params();
    mode = settings.mode;
    set_devices(model_params, offload ? device() : nullptr);
    model_params.n_gpu_layers = offload ? settings.device_layers : 0;
    set_repack(model_params, settings.repack && !has_flag(settings.flags, "no-repack"));
    if (settings.reading != FileReading::mapped || mode == Mode::unallocated) {
        do_without_mmap(model_params, settings.reading == FileReading::direct);
    }
    model_params.vocab_only = mode == Mode::vocabulary_only;
    set_mode_of_model(model_params, mode);
    set_flags(model_params, settings.flags);
    const std::string way =
        settings.keeps_weights
            ? wire::encode(std::array{model_params.n_gpu_layers, int{settings.repack},
                                      static_cast<int>(settings.reading),
                                      is_of_model(mode) ? static_cast<int>(mode) : 0})
            : "";
    if (!way.empty() && way == way_read && request.model == model_path) {
        llama_free(std::exchange(loaded, nullptr));
    } else {
        open_model(request.model, model_params);
        way_read = way;
    }
    if (mode == Mode::saved_again) {
        save_model(model, request.model + ".again");
        open_model(request.model + ".again", model_params);
    }
    if (mode == Mode::vocabulary_only) {
        return {};
    }

    watch = request.watch.value_or(Watch());
    llama_context_params params = llama_context_default_params();
    params.n_ctx = params.n_batch =
        std::max(settings.context, 64) * settings.sequences;  // older builds need 64
    params.n_seq_max = settings.sequences;
    params.n_ubatch = std::min<uint32_t>(params.n_batch, std::max(settings.batch, 64));
    params.n_threads = params.n_threads_batch = platform::make_room_for(settings.threads);
    params.type_k = native(settings.key_type);
    params.type_v = native(settings.value_type);
    gives_embeddings = settings.embeddings;
    pooling = settings.pooling;
    if (gives_embeddings) {
        params.embeddings = true;
        params.pooling_type = static_cast<decltype(params.pooling_type)>(pooling);
    }
    if (request.watch) {
        params.cb_eval = observe_node;
        keep_products_apart(params);
    }
    if (request.separable) {
        params.cb_eval = node_separator;
    }
    params.offload_kqv &= !has_flag(settings.flags, "no-kv-offload");
    set_flags(params, settings.flags);
    if (settings.flash_attention) {
        set_flash_attention(params, *settings.flash_attention);
    }
    set_cache_layout(params, settings);
    set_mode(params, mode);
    set_offload(params, !settings.cpu_only && !has_flag(settings.flags, "no-op-offload"));
    loaded = llama_init_from_model(model, params);
    if (loaded == nullptr) {
        fail("llama_init_from_model failed");
    }
    add_adapters(loaded, model, settings.flags);
    return {};
}

}  // namespace quantgate::adapter
