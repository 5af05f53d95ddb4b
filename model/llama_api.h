#pragma once

// What the models suite tells a build, and hears from it. The structs travel to the worker.

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace quantgate {

using Token = int32_t;

/// The rarer ways to run a model. A build that lacks one runs it in the usual way.
enum class Mode {
    usual,
    stretched,        ///< With YaRN and a RoPE base of the user's own.
    not_causal,       ///< Each token attends to the whole batch.
    snapshots,        ///< A recurrent state can go back a few tokens.
    from_embeddings,  ///< Made-up ones take the place of the tokens, as an image's do.
    drafting,         ///< Its prediction layer is run, on made-up hidden states.
    odd_sizes,        ///< The trained context, in batches of 33 and micro-batches of 7.
    overridden,       ///< With a key and the tensors' places overridden, and the tensors checked.
    unallocated,      ///< Nothing is read, as when a model is fitted to the memory.
    saved_again,      ///< The build writes the model, and that file is loaded.
    split_layers,     ///< The device shares the layers with another of its backend.
    split_tensors,    ///< The two share each tensor.
    vocabulary_only,
};

/// How the file is read. A build without direct I/O reads through buffers.
enum class FileReading { mapped, buffered, direct };

/// llama.cpp's own flags, each by its long name without the dashes, with its checked value. An
/// adapter is "lora-scaled", and the hash of its file follows it as "sha256".
using LlamaFlags = std::vector<std::pair<std::string, std::string>>;

/// Whether the flag changes what is computed, and not only where.
inline bool changes_the_model(const std::string& flag) {
    return flag.starts_with("lora") || flag.starts_with("rope") || flag.starts_with("yarn") ||
           flag == "override-kv" || flag == "sha256";
}

struct Settings {
    int context = 0;
    int threads = 0;
    int batch = 512;   ///< The most tokens that the build computes at once.
    int key_type = 1;  ///< Of the cache: a ggml type id, F16 by default.
    int value_type = 1;
    int device_layers = 999;
    std::optional<bool> flash_attention = false;  ///< Empty leaves it to the build.
    bool repack = true;       ///< Builds from before August 2025 cannot turn it off.
    bool cpu_only = false;    ///< Whatever device was selected.
    bool embeddings = false;  ///< Each token's takes the place of its logits.
    int pooling = 0;          ///< A llama_pooling_type. With one, each sequence has one embedding.
    int sequences = 1;        ///< Each has a context of its own.
    bool unified = false;     ///< They share one cache, of all their contexts.
    bool windowed = false;    ///< A sliding window's cache keeps little more than the window.
    FileReading reading = FileReading::mapped;
    Mode mode = Mode::usual;
    /// If the last model is this file, read in the same way, only its context is made anew.
    bool keeps_weights = false;
    LlamaFlags flags;
};

struct Tokenized {
    std::vector<Token> tokens;
    Token bos = -1;              ///< Negative if the vocabulary asks for none.
    std::vector<Token> special;  ///< The start of a text, its end, and the end of a turn.
    std::string warnings;        ///< What the build said on loading the vocabulary, a line each.
};

struct Image {
    uint32_t width = 0;
    uint32_t height = 0;
    std::vector<uint8_t> rgb;
};

/// Which products to show while decoding.
struct Watch {
    std::string prefix;  ///< Of the weights' names.
    bool outputs = false;
};

/// One row of activations times one weight matrix, as the build computed it.
struct Product {
    std::string_view tensor;
    int64_t expert = 0;
    int64_t experts = 0;
    std::span<const float> input;
    std::span<const float> output;  ///< Empty unless it is watched.
};

}  // namespace quantgate
