#include "quant/reproducer.h"

#include <fmt/format.h>

#include "base/text.h"

namespace quantgate {
namespace {

/// Floats are written in hex, which is exact. C has no empty arrays, so each ends in a spare 0.
template <typename T> std::string array(std::string_view declaration, std::span<const T> values) {
    std::string text = fmt::format("static const {}[] = {{", declaration);
    for (size_t i = 0; i < values.size(); ++i) {
        text += i % (sizeof(T) == 1 ? 24 : 6) == 0 ? "\n    " : " ";
        if constexpr (std::is_floating_point_v<T>) {
            text += values[i] == 0 ? "0," : fmt::format("{:a},", values[i]);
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
