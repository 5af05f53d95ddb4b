// llama.h's API from February 2025 on. Set few fields: their layout and defaults keep changing.

#include <algorithm>
#include <cstring>
#include <string>

#include <vector>

#include "harness/adapter/internal.h"
#include "llama.h"

namespace quantgate::adapter {
namespace {

// The driver lists the llama_ftype enumerators of the build's header in this macro.
#define QUANTGATE_PRESET(name, enumerator) PresetView{#name, enumerator},
constexpr std::array kPresets{QUANTGATE_PRESETS};

template <typename Context> void clear_cache(Context* context) {
    if constexpr (requires { llama_get_memory(context); }) {
        llama_memory_clear(llama_get_memory(context), true);
    } else if constexpr (requires { llama_kv_self_clear(context); }) {
        llama_kv_self_clear(context);
    } else {
        llama_kv_cache_clear(context);
    }
}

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

template <typename Params> void set_offload(Params& params, bool on) {
    if constexpr (requires { params.op_offload; }) {
        params.op_offload = on;
    }
}

template <typename Context> bool forget_from(Context* context, int position) {
    if constexpr (requires { llama_get_memory(context); }) {
        return llama_memory_seq_rm(llama_get_memory(context), 0, position, -1);
    } else if constexpr (requires { llama_kv_self_clear(context); }) {
        return llama_kv_self_seq_rm(context, 0, position, -1);
    } else {
        return llama_kv_cache_seq_rm(context, 0, position, -1);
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

/// Shows the observer every product with one of the model's own tensors.
bool observe_node(ggml_tensor* node, bool ask, void* observer) {
    const bool routed = node->op == GGML_OP_MUL_MAT_ID;
    if (ask) {
        return (routed || node->op == GGML_OP_MUL_MAT) && node->src[1]->type == GGML_TYPE_F32 &&
               std::string_view(node->src[0]->name).ends_with(".weight") &&
               static_cast<ProductObserver*>(observer)->wants(node->src[0]->name);
    }
    const ggml_tensor* weights = node->src[0];
    std::array<std::vector<char>, 3> copies;
    const char* inputs = contents(node->src[1], copies[0]);
    const char* outputs = contents(node, copies[1]);
    const char* ids = routed ? contents(node->src[2], copies[2]) : nullptr;
    for (int64_t outer = 0; outer < node->ne[2]; ++outer) {
        for (int64_t inner = 0; inner < node->ne[1]; ++inner) {
            auto expert = static_cast<int32_t>(outer * weights->ne[2] / node->ne[2]);
            if (routed) {
                const size_t* strides = node->src[2]->nb;
                std::memcpy(&expert, &ids[outer * strides[1] + inner * strides[0]], sizeof expert);
            }
            static_cast<ProductObserver*>(observer)->observe(
                {weights->name, expert, weights->ne[2], row_of(node->src[1], inputs, inner, outer),
                 row_of(node, outputs, inner, outer)});
        }
    }
    return true;
}

class LlamaSide final : public Llama {
  public:
    [[nodiscard]] std::span<const PresetView> presets() const override { return kPresets; }

    bool quantize(const char* source, const char* target, const Recipe& recipe) override {
        return quantize_model(source, target, recipe);
    }

    void load_vocabulary(const char* model) {
        llama_model_params params = llama_model_default_params();
        params.vocab_only = true;
        warnings_.clear();
        llama_log_set(
            [](ggml_log_level level, const char* line, void* warnings) {
                static_cast<std::string*>(warnings)->append(level == GGML_LOG_LEVEL_WARN ? line
                                                                                         : "");
                std::fputs(line, stderr);
            },
            &warnings_);
        open(model, params);
        llama_log_set(nullptr, nullptr);
    }

    Tokenized tokenize(const char* model, std::span<const char> text) override {
        if (model != nullptr) {
            load_vocabulary(model);
        }
        const llama_vocab* vocab = llama_model_get_vocab(model_);
        const auto run = [&] {
            return llama_tokenize(vocab, text.data(), static_cast<int32_t>(text.size()),
                                  tokens_.data(), static_cast<int32_t>(tokens_.size()),
                                  /*add_special=*/true, /*parse_special=*/false);
        };
        tokens_.resize(text.size() + 2);
        int32_t count = run();
        if (count < 0) {
            tokens_.resize(-count);
            count = run();
        }
        tokens_.resize(count);
        return {tokens_, llama_vocab_get_add_bos(vocab) ? llama_vocab_bos(vocab) : -1,
                warnings_.c_str()};
    }

    std::span<const char> spell(Token token) override {
        const int32_t size = llama_token_to_piece(
            llama_model_get_vocab(model_), token, piece_.data(),
            static_cast<int32_t>(piece_.size()), /*lstrip=*/0, /*special=*/false);
        return std::span(piece_).first(std::max(size, 0));
    }

    bool ends_generation(Token token) override {
        return llama_vocab_is_eog(llama_model_get_vocab(model_), token);
    }

    void load(const char* model, const Settings& settings) override {
        const bool offload =
            !settings.cpu_only && ggml_backend_dev_type(device()) != GGML_BACKEND_DEVICE_TYPE_CPU;
        devices_ = {offload ? device() : nullptr, nullptr};
        llama_model_params model_params = llama_model_default_params();
        model_params.devices = devices_.data();
        model_params.n_gpu_layers = offload ? settings.device_layers : 0;
        set_repack(model_params, settings.repack);
        open(model, model_params);

        llama_context_params params = llama_context_default_params();
        params.n_ctx = params.n_batch = std::max(settings.context, 64);  // older builds need 64
        params.n_ubatch = std::min<uint32_t>(params.n_batch, std::max(settings.batch, 64));
        params.n_threads = params.n_threads_batch = settings.threads;
        params.type_k = static_cast<ggml_type>(settings.key_type);
        params.type_v = static_cast<ggml_type>(settings.value_type);
        params.cb_eval = settings.observer != nullptr ? observe_node : nullptr;
        params.cb_eval_user_data = settings.observer;
        set_flash_attention(params, settings.flash_attention);
        set_offload(params, !settings.cpu_only);
        context_ = llama_init_from_model(model_, params);
        if (context_ == nullptr) {
            fail("llama_init_from_model failed");
        }
    }

    void decode(std::span<const Token> tokens, int start, int first) override {
        if (start == 0) {
            clear_cache(context_);
        }
        llama_batch batch = llama_batch_init(static_cast<int32_t>(tokens.size()), 0, 1);
        for (const Token token : tokens) {
            const int32_t i = batch.n_tokens++;
            batch.token[i] = token;
            batch.pos[i] = start + i;
            batch.n_seq_id[i] = 1;
            batch.seq_id[i][0] = 0;
            batch.logits[i] = static_cast<int8_t>(i >= first);
        }
        if (llama_decode(context_, batch) != 0) {
            fail("llama_decode failed");
        }
        llama_batch_free(batch);
    }

    std::span<const float> logits(int index) override {
        const int32_t size = llama_vocab_n_tokens(llama_model_get_vocab(model_));
        return {llama_get_logits_ith(context_, index), static_cast<size_t>(size)};
    }

    bool rewind(int position) override { return forget_from(context_, position); }

  private:
    void open(const char* path, const llama_model_params& params) {
        llama_free(context_);
        context_ = nullptr;
        llama_model_free(model_);
        model_ = llama_model_load_from_file(path, params);
        if (model_ == nullptr) {
            fail("llama_model_load_from_file failed");
        }
    }

    llama_model* model_ = nullptr;
    llama_context* context_ = nullptr;
    std::array<ggml_backend_dev_t, 2> devices_{};
    std::vector<Token> tokens_;
    std::string warnings_;
    std::array<char, 4096> piece_{};
};

}  // namespace

Llama& llama_side() {
    static LlamaSide side;
    return side;
}

}  // namespace quantgate::adapter
