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

/// Sees every row of activations that is multiplied with a weight matrix.
class ActivationObserver {
  public:
    virtual void observe(const char* tensor, int64_t expert, int64_t experts,
                         std::span<const float> row) = 0;

  protected:
    ~ActivationObserver() = default;
};

struct Tokenized {
    std::span<const Token> tokens;
    Token bos;  ///< Negative if the vocabulary asks for none.
};

/// Holds one model at a time. Views stay valid until the next call.
class Llama {
  public:
    [[nodiscard]] virtual std::span<const PresetView> presets() const = 0;

    /// Returns false if the build declares the preset but has no quantizer for it.
    virtual bool quantize(const char* source, const char* target, int preset,
                          std::span<const ImportanceView> imatrix, int threads) = 0;

    virtual Tokenized tokenize(const char* model, std::span<const char> text) = 0;

    /// Loads a model on the selected device, with F16 KV caches and flash attention off.
    virtual void load(const char* model, int context, int threads,
                      ActivationObserver* observer) = 0;

    /// Decodes a chunk from an empty cache, keeping the logits of the positions from `first` on.
    virtual void decode(std::span<const Token> chunk, int first) = 0;
    virtual std::span<const float> logits(int position) = 0;

  protected:
    ~Llama() = default;
};

}  // namespace quantgate
