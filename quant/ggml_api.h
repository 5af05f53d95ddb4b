// What the quantizer and kernel checks need from a build. The adapter implements it.
//
// The two sides may use different C++ libraries, so only plain data and views cross this interface.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace quantgate {

/// A ggml tensor type that the build can decode.
struct Type {
    int id = 0;
    std::array<char, 32> label{};
    int64_t block = 1;  ///< Values in a block.
    int64_t bytes = 0;  ///< Bytes in a block.
    bool needs_importance = false;
    bool has_plain_encoder = false;

    [[nodiscard]] const char* name() const { return label.data(); }
    [[nodiscard]] size_t size_of(int64_t values) const { return values / block * bytes; }
};

/// Type ids that the GGUF format fixes.
constexpr int kF32 = 0;
constexpr int kF16 = 1;
constexpr int kI32 = 26;

enum class Op {
    matmul,     ///< weights, activations
    experts,    ///< weights, activations, expert ids
    gather,     ///< table, row ids
    copy,       ///< source, read with dimensions 1 and 2 swapped
    attention,  ///< queries, keys, values, mask
};

using Extent = std::array<int64_t, 4>;

struct OperandView {
    int type = kF32;
    Extent extent{};
    std::span<const char> data;
};

class Stopwatch {
  public:
    /// Calls `work(context)` as often as it takes to time it.
    virtual void time(void (*work)(void*), void* context) = 0;

  protected:
    ~Stopwatch() = default;
};

/// One operation, to be run as a ggml graph.
struct Graph {
    Op op = Op::matmul;
    std::span<const OperandView> operands;
    int result_type = kF32;
    int threads = 1;
    bool repack = false;  ///< Put the first operand in one of the device's extra buffer types.
    float scale = 1;      ///< Attention only, like `softcap`.
    float softcap = 0;
    Stopwatch* stopwatch = nullptr;  ///< Times the computation alone, without uploads.
};

enum class Computed { done, unsupported, overran };

/// Results are prefilled with this byte, which is NaN in every float format.
constexpr char kUnwritten = '\xff';

class Ggml {
  public:
    [[nodiscard]] virtual std::span<const Type> types() const = 0;

    /// Builds the type's look-up grids, which takes seconds for some.
    virtual void prepare(const Type& type) = 0;

    /// ggml_quantize_chunk on rows [first, first + rows). Returns the size that it reports.
    virtual size_t quantize(const Type& type, const float* values, char* out, int64_t first,
                            int64_t rows, int64_t columns, const float* importance) = 0;

    /// The scalar encoder that copy kernels must match. Needs `type.has_plain_encoder`.
    virtual void encode(const Type& type, std::span<const float> values, char* out) = 0;
    virtual void decode(const Type& type, const char* data, std::span<float> out) = 0;
    virtual bool validate(const Type& type, std::span<const char> data) = 0;

    /// Runs on the selected device.
    virtual Computed compute(const Graph& graph, std::span<char> result) = 0;

  protected:
    ~Ggml() = default;
};

}  // namespace quantgate
