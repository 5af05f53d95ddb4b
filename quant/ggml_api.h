#pragma once

// What the quantizer and kernel checks need from a build. The structs travel to the worker.

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace quantgate {

/// A ggml tensor type that the build can decode.
struct Type {
    int id = 0;
    std::string name;
    int64_t block = 1;  ///< Values in a block.
    int64_t bytes = 0;  ///< Bytes in a block.
    bool needs_importance = false;
    bool has_plain_encoder = false;
    int64_t row_bytes = 0;   ///< Bytes that a row has besides its blocks, such as a scale.
    int64_t interleave = 1;  ///< Rows that are stored as one.

    /// ik_llama.cpp has types whose blocks mean nothing without the rest of their rows.
    [[nodiscard]] bool needs_whole_rows() const { return row_bytes > 0 || interleave > 1; }

    /// The type as it is in rows of that length. If it needs whole rows, a block is now all the
    /// rows that are stored as one. Sizes and decoding hold only for what this returns.
    [[nodiscard]] Type in_rows_of(int64_t columns) const {
        Type whole = *this;
        if (needs_whole_rows()) {
            whole.block = columns * interleave;
            whole.bytes = (row_bytes + columns / block * bytes) * interleave;
        }
        return whole;
    }

    [[nodiscard]] size_t size_of(int64_t values) const { return values / block * bytes; }
    /// Whether a value takes fewer than 16 bits.
    [[nodiscard]] bool is_quantized() const { return bytes < 2 * block; }
};

/// Type ids that the GGUF format fixes.
constexpr int kF32 = 0;
constexpr int kF16 = 1;
constexpr int kQ40 = 2;
constexpr int kQ41 = 3;
constexpr int kQ51 = 7;
constexpr int kQ80 = 8;
constexpr int kQ81 = 9;
constexpr int kQ8K = 15;
constexpr int kI32 = 26;
constexpr int kI64 = 27;
constexpr int kBf16 = 30;
constexpr int kF8 = 43;

inline Type f32_type() {
    return {.id = kF32, .bytes = sizeof(float)};
}

/// F16 or BF16.
inline Type half_type(int id) {
    return {.id = id, .bytes = 2};
}

/// What memory holds before a quantizer is called.
struct Fill {
    uint8_t stack = 0;
    uint8_t heap = 0;
    uint8_t buffers = 0;  ///< The output, and the surroundings of the input.
};

enum class Order { whole, after_other_data, rows_reversed, rows_on_threads };

/// Rows for ggml_quantize_chunk.
struct QuantizerCall {
    int type = kF32;
    int64_t columns = 0;
    std::span<const float> values;
    std::span<const float> importance;  ///< One value a column, or none.
    Fill fill;
    Order order = Order::whole;
    std::span<const float> other_data;  ///< For that order.
    int64_t interleave = 1;             ///< An order keeps so many rows together.
};

struct Quantized {
    std::vector<char> bytes;
    uint64_t reported_size = 0;
    bool guards_intact = true;
    bool input_intact = true;
};

using Extent = std::array<int64_t, 4>;
/// Bytes from one row, matrix and sequence to the next.
using Strides = std::array<int64_t, 3>;

struct OperandView {
    int type = kF32;
    Extent extent{};
    std::span<const char> data;
    Strides strides{};  ///< Unless they are 0, the operand is a view of the data.
};

/// An operation of this name is the ggml_op that its first parameter numbers, put straight on the
/// operands with no options, and with a result of the first operand's extent.
constexpr const char* kBareOperation = "bare";

/// One operation, to be run as a ggml graph.
struct Graph {
    std::string operation = "matmul";
    std::vector<OperandView> operands;
    std::vector<float> parameters;
    int result_type = kF32;
    int threads = 1;
    bool repack = false;  ///< Put the first operand in one of the device's extra buffer types.
    std::optional<uint8_t> heap_fill;  ///< Work buffers come from the heap.
    int64_t repeats = 0;               ///< Further computations, to be timed without the uploads.
    bool fenced = false;  ///< On the CPU, an unreadable page follows each operand but the result.
    /// On a GPU, the result is that of a third computation: CUDA records a graph that it meets
    /// again, and then replays the record.
    bool replayed = false;
};

struct Computed {
    bool supported = false;
    bool overran = false;
    std::vector<char> result;  ///< If the node is a view, the whole tensor that it lies in.
    double seconds = 0;        ///< Of the repeats together.
};

/// A tensor as it lies in a model's graph.
struct NodeTensor {
    std::string name;
    int type = -1;  ///< Negative for an operand that is left out.
    Extent extent{};
    std::array<int64_t, 4> strides{};
    std::string buffer;  ///< The name of its buffer's type.
    std::string bytes;
    /// Weights come without bytes. Theirs start so far into the file's tensor of that name.
    int64_t offset = -1;
    int64_t size = 0;  ///< In bytes.
};

/// One operation of a model's graph.
struct Node {
    std::string operation;  ///< As ggml names it, such as "GLU".
    std::string kind;       ///< More exactly, such as "SWIGLU".
    std::vector<int32_t> parameters;
    std::vector<NodeTensor> operands;
    NodeTensor result;
    int written = -1;  ///< The operand in which the result lies, if it does.
    bool on_cpu = true;
};

/// Results are prefilled with this byte, which is NaN in every float format.
constexpr char kUnwritten = '\xff';

/// Any call throws BuildFailure if the build crashes or hangs in it.
class Ggml {
  public:
    virtual Quantized quantize(const QuantizerCall& call) = 0;

    /// The scalar encoder that copy kernels must match. Needs `type.has_plain_encoder`.
    virtual std::vector<char> encode(const Type& type, std::span<const float> values) = 0;

    /// False if the decoder wrote outside its output. Several threads may call it.
    virtual bool decode(const Type& type, const char* data, std::span<float> out) = 0;

    /// For each piece of the data, whether ggml_validate_row_data accepts it.
    virtual std::vector<char> validate(const Type& type, std::span<const char> data,
                                       size_t piece) = 0;

    /// Runs on the selected device.
    virtual Computed compute(const Graph& graph) = 0;

  protected:
    ~Ggml() = default;
};

}  // namespace quantgate
