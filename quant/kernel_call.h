#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/files.h"
#include "quant/ggml_api.h"
#include "quant/random.h"

namespace quantgate {

enum class Operands {
    exact,     ///< Random bytes as weights; activations that every activation format holds exactly.
    ordinary,  ///< Quantized weights and activations, both bell-shaped.
    extreme,   ///< Both at the ends of their ranges, where 16-bit sums saturate.
    large,     ///< Activations, or attention's values, of 3000: sums pass fp16's 65504.
    repeated,  ///< As `exact`, with a token naming one expert twice.
};

/// The sizes of one call. An operation may give them meanings of its own.
struct Shape {
    int blocks = 1;  ///< In a row; a type without blocks counts 32 values as one.
    int rows = 1;
    int tokens = 1;
    int batches = 1;  ///< Weight matrices: the third dimension, or experts.
    int group = 1;    ///< Activation matrices for each of them, or experts used by a token.
    int threads = 1;
    int variant = 0;  ///< 1 for skewed expert ids, or attention with a soft cap.
    int tail = 0;     ///< Further values in a row, for types without blocks.
};

/// All that determines a call's bytes.
struct KernelSpec {
    std::string operation;
    Operands operands = Operands::exact;
    bool repack = false;
    Shape shape;
    uint64_t seed = 0;
};

struct Operand {
    Type type;
    Extent extent{};
    std::vector<char> data;
};

struct KernelCall {
    KernelSpec spec;
    std::vector<Operand> operands;
    Type result_type = f32_type();
    int64_t result_count = 0;       ///< In values.
    std::vector<float> parameters;  ///< Of the operation, such as attention's scale.
    std::string remark;             ///< What they do, for `describe`.
};

/// The sizes that matter to the kernel, in words.
std::string describe(const KernelCall& call);

/// The number of values in it.
int64_t count_of(const Extent& extent);

/// An operand of a type without blocks.
template <typename T> Operand plain(int type, const Extent& extent, const std::vector<T>& values) {
    const std::string_view bytes = as_chars(values);
    return {{.id = type, .bytes = sizeof(T)}, extent, {bytes.begin(), bytes.end()}};
}

/// In F32. One power of two scales each run of 256 values, the longest block of an activation
/// format.
Operand activations(Random& random, Operands operands, const Extent& extent);

/// Draws operands of one type. Blocks come from pools, so that a sweep quantizes only once.
class OperandMaker {
  public:
    OperandMaker(Ggml& ggml, Type type) : ggml_(ggml), type_(std::move(type)) {}

    [[nodiscard]] const Type& type() const { return type_; }

    /// The values in a row of that shape.
    [[nodiscard]] int64_t columns(const Shape& shape) const;

    Operand draw(Random& random, Operands operands, const Extent& extent);

    /// The shape's matrices. Against large activations they are ordinary.
    Operand weights(Random& random, const KernelSpec& spec);

  private:
    using Pool = std::vector<char>;

    const Pool& random_blocks();
    void add_random_blocks(Random& random, int64_t tries);
    const Pool& quantized_blocks(Operands operands);

    Ggml& ggml_;
    Type type_;
    Pool random_;
    std::map<Operands, Pool> quantized_;
};

}  // namespace quantgate
