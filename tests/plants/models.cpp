// These know that the embedded models have 1024 tokens.

#include <sys/resource.h>
#include <unistd.h>

#include <array>
#include <cmath>
#include <csignal>
#include <cstdint>
#include <cstdio>
#include <string_view>
#include <tuple>

#include "plant.h"

namespace {

constexpr int kVocabulary = 1024;
constexpr int kPresetQ8_0 = 7;
constexpr int kQ4K = 12;

struct Batch {
    int32_t count;
    const int32_t* tokens;
    const float* embeddings;
    const int32_t* positions;
    std::array<void*, 3> rest;
};

struct ImatrixEntry {
    const char* name;
    float* values;
    size_t count;
};

/// The start of llama_model_quantize_params, as it is since May 2026.
struct QuantizeParams {
    int32_t threads;
    int32_t preset;
    int32_t output_type;
    int32_t embedding_type;
    std::array<bool, 6> flags;
    ImatrixEntry* imatrix;
    const void* metadata;
    const void* overrides;
    const int32_t* pruned;
};

/// For rows of 256 values.
void share_first_experts_importances(const ImatrixEntry* entry) {
    for (; entry != nullptr && entry->name != nullptr; ++entry) {
        for (size_t i = 256; std::strstr(entry->name, "_exps") != nullptr && i < entry->count;
             ++i) {
            entry->values[i] = entry->values[i % 256];
        }
    }
}

void damage_params(QuantizeParams& params) {
    params.output_type = PLANTED("type-mix") ? kQ4_0 : params.output_type;
    params.preset = PLANTED("lost-preset") ? 999 : params.preset;
    params.preset = PLANTED("all-q8") ? kPresetQ8_0 : params.preset;
    if (PLANTED("first-expert")) {
        share_first_experts_importances(params.imatrix);
    }
    if (PLANTED("no-imatrix") || (PLANTED("threaded") && params.threads > 1) ||
        (PLANTED("own-threads") && params.threads < 1)) {
        params.imatrix = nullptr;
    }
    if (PLANTED("no-overrides")) {
        params.overrides = nullptr;
    }
    if (PLANTED("no-metadata")) {
        params.metadata = nullptr;
    }
    if (PLANTED("prune-fewer") && params.pruned != nullptr) {
        ++params.pruned;
    }
    if (PLANTED("keep-layer-0") && params.pruned != nullptr && params.pruned[0] == 0) {
        ++params.pruned;
    }
}

/// Whether the start of the file has these bytes.
bool mentions(const char* path, std::string_view bytes) {
    std::array<char, 2048> head{};
    if (std::FILE* file = std::fopen(path, "rb")) {
        std::ignore = std::fread(head.data(), 1, head.size(), file);
        std::fclose(file);
    }
    return memmem(head.data(), head.size(), bytes.data(), bytes.size()) != nullptr;
}

void change_some_mixes(const char* source, QuantizeParams& params) {
    using namespace std::string_view_literals;
    struct Override {
        const char* pattern;
        int type;
    };
    static constexpr std::array<Override, 2> kFewerBits = {{{"blk\\.[0-5]\\.ffn_down", kQ4K}, {}}};
    // A key, the kind of its value, and the value.
    if (params.overrides == nullptr &&
        ((PLANTED("mix-of-8-experts") && mentions(source, "expert_count\4\0\0\0\10\0"sv)) ||
         (PLANTED("mix-of-80-layers") && mentions(source, "block_count\4\0\0\0\120\0"sv)) ||
         (PLANTED("mix-of-qwen3moe") && mentions(source, "qwen3moe")))) {
        params.overrides = kFewerBits.data();
    }
}

using Logger = void (*)(int level, const char* text, void* data);

struct GgufParams {
    bool no_alloc;
    void* context;
};

int batch_size = 0;
int decodes = 0;
bool quantized = false;
bool chinese_prompt = false;

void damage_logits(float* logits, int index) {
    for (int i = 0; PLANTED("flat") && quantized && i < kVocabulary; ++i) {
        logits[i] = 0;
    }
    if ((PLANTED("nan") && quantized) || (PLANTED("third-decode") && decodes == 3)) {
        logits[7] = NAN;
    }
    for (int i = 0; PLANTED("sharper") && i < kVocabulary; ++i) {
        logits[i] *= 1.2F;
    }
    if ((PLANTED("one-token") && quantized && decodes == 3 && index == 100) ||
        (PLANTED("batch-17") && batch_size == 17)) {
        logits[5] = 25;
    }
    for (int i = 0; PLANTED("batch-17-slightly") && batch_size == 17 && i < kVocabulary; ++i) {
        logits[i] *= 1.04F;
    }
    if (PLANTED("second-decode") && decodes > 1) {
        logits[5] += 1e-3F;
    }
    if (PLANTED("long-context") && index > 200) {
        logits[5] = 25;
    }
    if (chinese_prompt && (PLANTED("silent") || PLANTED("collapse"))) {
        logits[PLANTED("silent") ? 2 : 300] = 100;  // 2 ends the dense model's text
    }
}

}  // namespace

extern "C" uint32_t llama_model_quantize(const char* source, const char* target,
                                         QuantizeParams* params) {
    damage_params(*params);
    change_some_mixes(source, *params);
    const uint32_t status = REAL(llama_model_quantize)(source, target, params);
    if (PLANTED("cut-file") && truncate(target, 100'000) != 0) {
        std::abort();
    }
    if (std::FILE* file = PLANTED("bad-magic") ? std::fopen(target, "r+") : nullptr) {
        std::fputs("FUGG", file);
        std::fclose(file);
    }
    if (PLANTED("no-file")) {
        unlink(target);
    }
    return PLANTED("always-succeeds") || (PLANTED("threads-succeed") && params->threads > 1)
               ? 0
               : status;
}

/// The quantizer's log gives a wrong size.
extern "C" void llama_log_set(Logger logger, void* data) {
    static Logger real = nullptr;
    real = logger;
    const Logger garbling = [](int level, const char* text, void* own) {
        real(level, std::strstr(text, "model size") != nullptr ? "model size = 1 MiB\n" : text,
             own);
    };
    REAL(llama_log_set)(PLANTED("wrong-log") && logger != nullptr ? garbling : logger, data);
}

extern "C" void* gguf_init_from_file(const char* path, GgufParams params) {
    quantized = std::strstr(path, "/model.gguf") != nullptr;
    if (const rlimit none{0, 0}; PLANTED("no-memory") && quantized) {
        setrlimit(RLIMIT_AS, &none);
    }
    return REAL(gguf_init_from_file)(path, params);
}

extern "C" int32_t llama_tokenize(const void* vocab, const char* text, int32_t size,
                                  int32_t* tokens, int32_t room, bool add_special,
                                  bool parse_special) {
    const int32_t count = REAL(llama_tokenize)(vocab, text, size, tokens, room, add_special,
                                               parse_special && !PLANTED("special-as-text"));
    chinese_prompt = size > 0 && (text[0] & 0xf0) == 0xe0;
    if (PLANTED("tokenizer") && count > 10) {
        tokens[10] = (tokens[10] + 1) % kVocabulary;
    }
    return count;
}

static void before_decoding(int32_t count) {
    batch_size = count;
    ++decodes;
    if (PLANTED("decode-crash") && quantized) {
        raise(SIGSEGV);
    }
    if (PLANTED("killed") && quantized) {
        raise(SIGKILL);  // as the kernel does when memory runs out
    }
    if (PLANTED("overwrite") && truncate("mine.gguf", 0) != 0) {
        std::abort();
    }
    while (PLANTED("decode-hang") && quantized) {
        pause();
    }
}

extern "C" int32_t llama_decode(void* context, Batch batch) {
    before_decoding(batch.count);
    return REAL(llama_decode)(context, batch);
}

static int32_t last_entry = 0;

extern "C" bool llama_batch_ext_set_pos(void* batch, int32_t entry, const int32_t* position) {
    return REAL(llama_batch_ext_set_pos)(batch, last_entry = entry, position);
}

extern "C" int32_t llama_process(void* context, int type, void* batch) {
    before_decoding(last_entry + 1);
    return REAL(llama_process)(context, type, batch);
}

extern "C" float* llama_get_logits_ith(void* context, int32_t index) {
    float* logits = REAL(llama_get_logits_ith)(context, index);
    damage_logits(logits, index);
    return logits;
}

extern "C" float* llama_get_embeddings_ith(void* context, int32_t index) {
    float* embedding = REAL(llama_get_embeddings_ith)(context, index);
    damage_logits(embedding, index);
    return embedding;
}
