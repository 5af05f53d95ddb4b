#pragma once

#include "base/files.h"
#include "quant/inputs.h"
#include "quant/operations/operation.h"

namespace quantgate {

/// C definitions of a faulty call's data. Followed by reproducer/quantizer.c or kernel.c, they
/// make a program that needs only ggml and fails while the fault is there.
std::string reproducer_data(const Type& type, const QuantizerInput& input);
std::string reproducer_data(const KernelCall& call, const Expectation& expected,
                            const std::string& device, bool fenced);

/// Neighbouring values of one row of a node's result.
struct ExpectedValues {
    int64_t row_offset = 0;  ///< In bytes.
    int64_t column = 0;
    std::span<const double> values;
    std::span<const double> errors;
    /// The multiples of those errors at which the values are wrong, on average or each alone.
    double on_average = 0;
    double alone = 0;
};

/// For reproducer/node.c.
std::string reproducer_data(const Node& node, const std::string& device, int threads,
                            const ExpectedValues& expected);

/// The comment that a reproducer starts with.
std::string reproducer_heading(const std::string& title, const std::string& file_name);

/// Whether the file starts with such a comment, under its own name.
bool is_reproducer(const fs::path& file);

}  // namespace quantgate
