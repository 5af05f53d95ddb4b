#pragma once

#include <functional>
#include <list>
#include <map>
#include <string>
#include <vector>

#include "base/files.h"
#include "quant/layout.h"
#include "quant/random.h"

namespace quantgate {

enum class Operands {
    exact,     ///< Random bytes as weights; activations that every activation format holds exactly.
    ordinary,  ///< Quantized weights and activations, both bell-shaped.
    extreme,   ///< Both at the ends of their ranges, where 16-bit sums saturate.
    large,     ///< Activations, or attention's values, of 3000: sums pass fp16's 65504.
    repeated,  ///< As `exact`, with a token naming one expert twice.
    skipped,   ///< As `exact`, with expert ids of -1.
    sparse,    ///< As `exact`, with one to three activations in a row that are not 0.
};

/// The sizes of one call. An operation may give them meanings of its own.
struct Shape {
    int blocks = 1;  ///< In a row; a type without blocks counts 32 values as one.
    int rows = 1;
    int tokens = 1;
    int batches = 1;  ///< Weight matrices: the third dimension, or experts.
    int group = 1;    ///< Activation matrices for each of them, or experts used by a token.
    int threads = 1;
    int variant = 0;    ///< Options of the operation, such as skewed expert ids or a soft cap.
    int tail = 0;       ///< Further values in a row, for types without blocks.
    int sequences = 1;  ///< The fourth dimension.
    int layouts = 0;    ///< The operands' layouts, as the digits of a number in base 3.
    /// Unless it is 0, an operand has at most so many different rows, which recur at random. The
    /// reference for a large product then needs only the products of those.
    int distinct = 0;

    [[nodiscard]] Layout layout(int operand) const;
};

/// All that determines a call's bytes.
struct KernelSpec {
    std::string operation;
    Operands operands = Operands::exact;
    bool repack = false;
    Shape shape;
    uint64_t seed = 0;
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

/// An operand of a type without blocks.
template <typename T> Operand plain(int type, const Extent& extent, const std::vector<T>& values) {
    const std::string_view bytes = as_chars(values);
    return {{.id = type, .bytes = sizeof(T)}, extent, {bytes.begin(), bytes.end()}};
}

/// In F32. One power of two scales each run of 256 values, the longest block of an activation
/// format.
Operand activations(Random& random, Operands operands, const Extent& extent);

/// The same for a call, with its share of different rows, as its nth operand.
Operand activations(Random& random, const KernelSpec& spec, const Extent& extent, int nth);

/// With the build's quantizer and decoder, all that determines a pool of blocks.
struct PoolSpec {
    Type type;
    Operands operands = Operands::exact;  ///< Any but these are made by the quantizer.
    int64_t rows = 0;
    int64_t columns = 0;
};

using Pool = std::vector<char>;

/// Returns what the function makes, or what it made earlier.
using PoolKeeper = std::function<Pool(const PoolSpec&, const std::function<Pool()>&)>;

/// Draws operands of one type. Blocks come from pools, so that a sweep quantizes only once.
class OperandMaker {
  public:
    OperandMaker(Ggml& ggml, Type type, PoolKeeper keeper)
        : ggml_(ggml), type_(std::move(type)), keeper_(std::move(keeper)) {}

    [[nodiscard]] const Type& type() const { return type_; }

    /// The values in a row of that shape.
    [[nodiscard]] int64_t columns(const Shape& shape) const;

    Operand draw(Random& random, Operands operands, const Extent& extent);

    /// The shape's matrices, as a call's first operand. Against large activations they are
    /// ordinary.
    Operand weights(Random& random, const KernelSpec& spec);

    /// An F32 operand in another type, by the build's scalar encoder.
    Operand encoded(const Type& type, Operand floats);

    std::vector<float> decoded(const Operand& operand);

    /// The maker of a second type in the same call.
    OperandMaker& other(const Type& type);

  private:
    const Pool& random_blocks();
    Pool find_random_blocks();
    void add_random_blocks(Pool& pool, Random& random, int64_t tries);
    Pool quantized_rows(Operands operands, int64_t rows, int64_t columns);
    const Pool& quantized_blocks(Operands operands);
    Operand draw_whole_rows(Random& random, Operands operands, const Extent& extent);

    Ggml& ggml_;
    Type type_;
    PoolKeeper keeper_;
    Pool random_;
    std::map<Operands, Pool> quantized_;
    std::map<std::pair<Operands, int64_t>, Pool> whole_rows_;  ///< By their length too.
    std::list<OperandMaker> others_;
};

}  // namespace quantgate
