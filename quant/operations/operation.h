#pragma once

// A kernel operation is one file in this folder and one entry in table.cpp.

#include <string>
#include <vector>

#include "quant/kernel_call.h"

namespace quantgate {

/// The precision in which a device is entitled to multiply and add.
enum class Arithmetic { single, half };

struct Expectation {
    std::vector<double> values;
    std::vector<double> tolerances;  ///< The largest error that rounding can explain.
};

/// One case of an operation, for each type.
struct Sweep {
    Operands operands;
    uint64_t calls;
};

struct Operation {
    /// C statements that return its ggml node, from `ctx`, the operands `in`, `result_type` and
    /// `parameters`. Both the worker and the reproducers are compiled from them.
    const char* graph;
    std::vector<Sweep> sweeps;
    /// Draws a call's operands.
    KernelCall (*make)(const KernelSpec&, OperandMaker&, Random&);
    /// The result in double precision, from the operands' original bytes.
    Expectation (*expect)(Ggml&, const KernelCall&, Arithmetic);

    bool repacks = false;  ///< Each sweep runs again with the first operand repacked.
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

/// From 1 to `usual`, and now and then to `most`.
inline int random_size(Random& random, int usual, int most) {
    return random.between(1, random.one_in(8) ? most : usual);
}

}  // namespace quantgate
