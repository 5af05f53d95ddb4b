#pragma once

#include <string>
#include <vector>

#include "quant/ggml_api.h"
#include "quant/random.h"

namespace quantgate {

enum class Kernel { matmul, experts, gather, store, load, copy, attention };

enum class Operands {
    exact,     ///< Random bytes as weights; activations that every activation format holds exactly.
    ordinary,  ///< Quantized weights and activations, both bell-shaped.
    extreme,   ///< Both at the ends of their ranges, where 16-bit sums saturate.
    large,     ///< Activations, or attention's values, of 3000: sums pass fp16's 65504.
    repeated,  ///< As `exact`, with a token naming one expert twice.
};

/// The sizes of one call. For attention a row is a cached position, and a batch a K/V head.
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
    Kernel kernel = Kernel::matmul;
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
    Graph graph;  ///< Without its operands, which are below.
    std::vector<Operand> operands;
    Type result_type;
    int64_t result_count = 0;  ///< In values.
};

/// The sizes that matter to the kernel, in words.
std::string describe(const KernelCall& call);

/// Draws operands of one type. Blocks come from pools, so that a sweep quantizes only once.
class CallMaker {
  public:
    CallMaker(Ggml& ggml, const Type& type);
    KernelCall make(const KernelSpec& spec);

  private:
    using Pool = std::vector<char>;
    const Pool& random_blocks();
    const Pool& quantized_blocks(Operands operands);
    Operand draw(Random& random, Operands operands, const Extent& extent);
    void add_attention(KernelCall& call, Random& random, int64_t columns);

    Ggml& ggml_;
    Type type_;
    Type f32_;
    Pool random_;
    std::array<Pool, 5> quantized_;
};

}  // namespace quantgate
