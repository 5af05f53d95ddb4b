#include "quant/reproducer.h"

#include <cmath>

#include <fmt/ranges.h>

#include "base/text.h"

namespace quantgate {
namespace {

/// Floats are written in hex, which is exact. C has no empty arrays, so each ends in a spare 0.
template <typename T> std::string array(std::string_view declaration, std::span<const T> values) {
    std::string text = fmt::format("static const {}[] = {{", declaration);
    for (size_t i = 0; i < values.size(); ++i) {
        text += i % (sizeof(T) == 1 ? 24 : 6) == 0 ? "\n    " : " ";
        if constexpr (std::is_floating_point_v<T>) {
            text += values[i] == 0              ? "0,"
                    : !std::isfinite(values[i]) ? "0.0 / 0.0,"
                                                : fmt::format("{:a},", values[i]);
        } else {
            text += fmt::format("{},", static_cast<unsigned char>(values[i]));
        }
    }
    return text + " 0};\n";
}

std::string c_string(std::string_view text) {
    return fmt::format("{:?}", text);
}

}  // namespace

std::string reproducer_data(const Type& type, const QuantizerInput& input) {
    return fmt::format("enum {{ TYPE = {}, ROWS = {}, COLUMNS = {}, HAS_IMPORTANCE = {:d} }};\n",
                       type.id, input.rows(), input.columns, !input.importance.empty()) +
           array<float>("float values", input.values) +
           array<float>("float importance", input.importance);
}

std::string reproducer_data(const KernelCall& call, const Expectation& expected,
                            const std::string& device, bool fenced) {
    std::string text = fmt::format(
        "enum {{ OPERANDS = {}, RESULT_TYPE = {}, THREADS = {}, REPACK = {:d}, FENCED = {:d} }};\n"
        "static const char device_name[] = {};\n"
        "#define OPERATION {}\n",
        call.operands.size(), call.result_type.id, call.spec.shape.threads, call.spec.repack,
        fenced, c_string(device),
        replace_all(operation_named(call.spec.operation).graph, "\n", " \\\n"));
    text += array<float>("float parameters", call.parameters);
    std::string table = "static const struct { int type; long long ne[4], nb[3], stored; "
                        "const void* data; } operands[] = {\n";
    for (size_t i = 0; i < call.operands.size(); ++i) {
        const Operand& operand = call.operands[i];
        const Storage stored =
            operand.layout == Layout::contiguous ? Storage{operand.data} : lay_out(operand);
        text += array<char>(fmt::format("unsigned char operand{}", i), stored.data);
        table += fmt::format("    {{{}, {{{}}}, {{{}}}, {}, operand{}}},\n", operand.type.id,
                             fmt::join(operand.extent, ", "), fmt::join(stored.strides, ", "),
                             stored.data.size() / operand.type.bytes * operand.type.block, i);
    }
    return text + table + "};\n" + array<double>("double expected", expected.values) +
           array<double>("double tolerance", expected.tolerances);
}

std::string reproducer_data(const Node& node, const std::string& device, int threads,
                            const ExpectedValues& expected) {
    std::string text =
        fmt::format("enum {{ OPERANDS = {}, WRITTEN = {}, THREADS = {}, ROW_OFFSET = {}, COLUMN = "
                    "{}, COUNT = {} }};\n"
                    "#define OPERATION GGML_OP_{}\n"
                    "static const char device_name[] = {}, buffer_name[] = {};\n"
                    "static const int parameters[] = {{{}}};\n"
                    "static const double wrong_on_average = {}, wrong_alone = {};\n",
                    node.operands.size(), node.written, threads, expected.row_offset,
                    expected.column, expected.values.size(), node.operation, c_string(device),
                    c_string(node.operands.at(0).buffer), fmt::join(node.parameters, ", "),
                    expected.on_average, expected.alone);
    std::string table = "static const struct { int type; long long ne[4], nb[4]; const void* data; "
                        "} tensors[] = {\n";
    for (size_t i = 0; i <= node.operands.size(); ++i) {
        const bool is_result = i == node.operands.size();
        const NodeTensor& tensor = is_result ? node.result : node.operands[i];
        text +=
            is_result ? "" : array<char>(fmt::format("unsigned char operand{}", i), tensor.bytes);
        table += fmt::format("    {{{}, {{{}}}, {{{}}}, {}}},\n", tensor.type,
                             fmt::join(tensor.extent, ", "), fmt::join(tensor.strides, ", "),
                             is_result ? "0" : fmt::format("operand{}", i));
    }
    return text + table + "};\n" + array("double expected", expected.values) +
           array("double usual_error", expected.errors);
}

std::string reproducer_heading(const std::string& title, const std::string& file_name) {
    return fmt::format("// {}\n// cc {} -I INCLUDE -L LIB -lggml -lggml-base -lm\n\n", title,
                       file_name);
}

bool is_reproducer(const fs::path& file) {
    if (file.extension() != ".c" || !fs::is_regular_file(fs::symlink_status(file))) {
        return false;
    }
    std::ifstream in(file);
    std::string line;
    return std::getline(in, line) && std::getline(in, line) &&
           line.starts_with(fmt::format("// cc {} -I INCLUDE", file.filename().string()));
}

}  // namespace quantgate
