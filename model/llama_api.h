// What the models suite needs from a build. The adapter implements it.
//
// The two sides may use different C++ libraries, so only plain data and views cross this interface.
// Where the build reports a failure, the adapter ends the worker process.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace quantgate {

using Token = int32_t;

struct PresetView {
    const char* name;
    int id;
};

struct ImportanceView {
    const char* tensor;
    std::span<const float> values;
};

/// One row of activations times one weight matrix, as the build computed it.
struct Product {
    const char* tensor;
    int64_t expert;
    int64_t experts;
    std::span<const float> input;
    std::span<const float> output;
};

class ProductObserver {
  public:
    [[nodiscard]] virtual bool wants(const char* /*tensor*/) const { return true; }
    virtual void observe(const Product& product) = 0;

  protected:
    ~ProductObserver() = default;
};

struct TensorOverride {
    const char* pattern;  ///< A regular expression, searched for in tensors' names.
    int type;
};

/// Rows of one tensor that the build is about to quantize.
struct Rows {
    int type;
    std::span<const float> values;
    int64_t columns;
    std::span<const float> importance;
    std::span<char> out;
};

/// Stands between llama.cpp and ggml's quantizers. It may be called from several threads.
class RowQuantizer {
  public:
    using Original = size_t (*)(const Rows&);
    /// Fills `rows.out`, and returns the size that `original` does.
    virtual size_t quantize(const Rows& rows, Original original) = 0;

  protected:
    ~RowQuantizer() = default;
};

/// How to quantize. Types are ggml's ids, and negative ones leave the choice to the preset.
struct Recipe {
    int preset = 0;
    bool pure = false;
    int output_type = -1;
    int embedding_type = -1;
    std::span<const TensorOverride> overrides;
    std::span<const ImportanceView> imatrix;
    int threads = 1;
    RowQuantizer* quantizer = nullptr;
};

struct Settings {
    int context = 0;
    int threads = 0;
    int batch = 512;   ///< The most tokens that the build computes at once.
    int key_type = 1;  ///< Of the cache: a ggml type id, F16 by default.
    int value_type = 1;
    int device_layers = 999;
    bool flash_attention = false;
    bool repack = true;     ///< Builds from before August 2025 cannot turn it off.
    bool cpu_only = false;  ///< Whatever device was selected.
    ProductObserver* observer = nullptr;
};

struct Tokenized {
    std::span<const Token> tokens;
    Token bos;             ///< Negative if the vocabulary asks for none.
    const char* warnings;  ///< What the build said on loading the vocabulary, a line each.
};

/// Holds one model at a time. Views stay valid until it next tokenizes, loads or decodes.
class Llama {
  public:
    [[nodiscard]] virtual std::span<const PresetView> presets() const = 0;

    /// Returns false if the build declares the preset but has no quantizer for it, or predates
    /// overrides and is given some.
    virtual bool quantize(const char* source, const char* target, const Recipe& recipe) = 0;
    /// A null `model` means the last one.
    virtual Tokenized tokenize(const char* model, std::span<const char> text) = 0;

    /// A token's text, by the vocabulary of the last `tokenize` or `load`.
    virtual std::span<const char> spell(Token token) = 0;
    virtual bool ends_generation(Token token) = 0;

    virtual void load(const char* model, const Settings& settings) = 0;

    /// Decodes tokens at the positions from `start` on, from an empty cache if that is 0. `first`
    /// and the argument of `logits` count from the first of these tokens; earlier ones get no
    /// logits.
    virtual void decode(std::span<const Token> tokens, int start, int first) = 0;
    virtual std::span<const float> logits(int index) = 0;
    /// Forgets the positions from this one on. False if the architecture cannot.
    virtual bool rewind(int position) = 0;

  protected:
    ~Llama() = default;
};

}  // namespace quantgate
