#pragma once

// A kernel operation is one file in this folder and one entry in table.cpp.

#include <algorithm>
#include <string>
#include <vector>

#include "quant/kernel_call.h"

namespace quantgate {

/// The precision in which a device is entitled to multiply and add.
enum class Arithmetic {
    single,
    half,
    eight_bit,  ///< As `half`, with operands quantized anew to 8 bits, by scales of its own choice.
    four_bit,   ///< As `half`, with activations rounded to FP4.
    by_rows,    ///< As `single`, with each row of both operands quantized anew to 8 bits.
};

struct Expectation {
    std::vector<double> values;
    std::vector<double> tolerances;  ///< The largest error that rounding can explain.
};

/// One case of an operation, for each type.
struct Sweep {
    Operands operands;
    uint64_t calls;
    /// A sweep with a name sets its own shapes, and the search does not draw from it. The others
    /// are named for their operands.
    const char* name = nullptr;
    void (*adjust)(KernelSpec&, const Type&) = nullptr;
    const char* needs = "";  ///< As an operation's.
    bool on_cpu = true;
};

/// For shapes and graphs that have kernels of their own only on a GPU.
inline Sweep for_gpus(Sweep sweep) {
    sweep.on_cpu = false;
    return sweep;
}

/// For what older builds lack with no sign of it in ggml.h: a name that came after it.
constexpr const char* kSinceAugust2025 = "ggml_flash_attn_ext_add_sinks";
constexpr const char* kSinceDecember2026 = "GGML_OP_SIGMOID_BACK";

struct Operation {
    /// The names that ggml_op_name gives to the operations that it checks, between spaces.
    const char* checks;
    /// C statements that return its ggml node, from `ctx`, the operands `in`, `result_type` and
    /// `parameters`. Both the worker and the reproducers are compiled from them.
    const char* graph;
    std::vector<Sweep> sweeps;
    /// Draws a call's operands.
    KernelCall (*make)(const KernelSpec&, OperandMaker&, Random&);
    /// The result in double precision, from the operands' original bytes.
    Expectation (*expect)(Ggml&, const KernelCall&, Arithmetic);

    const char* needs = "";  ///< Words that ggml.h must have, or the build lacks the operation.
    bool repacks = false;    ///< Each sweep runs again with the first operand repacked.
    bool sums = false;       ///< Of products, so that a GPU gets sparse operands too.
    bool (*applies)(const Type&) = [](const Type&) { return true; };
    /// Change the usual shapes of a sweep, whose nth call has the seed n, and of the search.
    void (*adjust_swept)(KernelSpec&, const Type&) = [](KernelSpec&, const Type&) {};
    void (*adjust_random)(Shape&, Random&) = [](Shape&, Random&) {};

    std::string name;  ///< Set by the table.
};

const std::vector<Operation>& kernel_operations();

const Operation& operation_named(const std::string& name);

KernelCall make_call(const KernelSpec& spec, OperandMaker& maker);

/// Steps through a list of sizes, one for each call of a sweep.
struct Nth {
    uint64_t n;

    int operator()(std::initializer_list<int> sizes) const {
        return sizes.begin()[n % sizes.size()];
    }
};

/// Sizes below, at and above each power of two from 2 to 1024, in turn.
constexpr uint64_t kEdges = 30;
inline int nth_edge(uint64_t n) {
    return (2 << n % kEdges / 3) + static_cast<int>(n % 3) - 1;
}

/// A shape's blocks for rows of at most so many values, or else for one block.
inline int blocks_for(int values, const Type& type) {
    return std::max(1, values / static_cast<int>(std::max<int64_t>(type.block, 32)));
}

/// Gives the nth call of a sweep sequences, and its operands each mixture of layouts in turn.
inline void adjust_views(KernelSpec& spec, const Type& /*type*/) {
    const Nth nth{spec.seed};
    spec.shape.layouts = nth({2, 8, 1, 4, 6, 5, 3, 7, 0});
    spec.shape.batches = nth({2, 3, 2, 1, 2});
    spec.shape.sequences = nth({2, 1, 3, 4});
}

/// From 1 to `usual`, and now and then to `most`.
inline int random_size(Random& random, int usual, int most) {
    return random.between(1, random.one_in(8) ? most : usual);
}

}  // namespace quantgate
