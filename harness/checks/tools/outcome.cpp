// Runs a tool, and says what came of it.

#include <algorithm>

#include "base/text.h"
#include "harness/checks/tools/tools.h"

namespace quantgate {
namespace {

constexpr int kTimedOut = 124;  // as `timeout` exits

/// By ValueKind.
constexpr std::array kValueKinds = {"u8",   "i8",   "u16",   "i16", "u32", "i32", "f32",
                                    "bool", "text", "array", "u64", "i64", "f64"};

std::string short_hash(std::string_view bytes) {
    return "#" + sha256(bytes).substr(0, 8);
}

/// llama.cpp refuses a number of another kind than it expects.
std::string value_text(const Gguf& file, const std::string& key) {
    const ValueKind kind = file.kind(key);
    if (kind == ValueKind::string) {
        const std::string text = file.text(key);
        return text.size() <= 40 && text == one_line(text) ? '"' + text + '"'
                                                           : "a text " + short_hash(text);
    }
    return kind == ValueKind::array
               ? fmt::format("{} values {}", *file.number(key), short_hash(file.array_bytes(key)))
               : fmt::format("{:.10g} ({})", *file.number(key),
                             kValueKinds.at(static_cast<size_t>(kind)));
}

}  // namespace

CommandResult run_tool(const Target& target, const std::vector<std::string>& words,
                       unsigned seconds) {
    std::vector<std::string> command{"env"};
    for (const std::string& name : target.dropped_variables()) {
        command.push_back("-u" + name);
    }
    command.emplace_back("GGML_NO_BACKTRACE=1");
    for (const auto& [name, value] : target.variables) {
        command.push_back(fmt::format("{}={}", name, value));
    }
    command.insert(command.end(), {"timeout", "--foreground", "--kill-after=5",
                                   std::to_string(target.time_limit_for(seconds))});
    command.insert(command.end(), words.begin(), words.end());
    return run_program(command);
}

Result failure_of(const CommandResult& result) {
    const std::vector<std::string> lines = split(result.output, '\n');
    const std::string words =
        fmt::format("last words: {:.200}", lines.empty() ? "" : one_line(lines.back()));
    if (result.status < kTimedOut) {
        return {.status = Status::skipped, .detail = "the tool refuses; " + words};
    }
    Result failed;
    failed.fail({result.status == kTimedOut ? kHang : "crash",
                 fmt::format("the tool ends with the status {}; {}", result.status, words)});
    return failed;
}

Result describe_file(const Gguf& file, const Capabilities& build, TensorBytes bytes) {
    Result result;
    const auto add = [&](const std::string& name, const std::string& text) {
        result.contents[replace_all(one_line(name), "=", "_")] = text;
    };
    for (const std::string& key : file.keys()) {
        // These hold paths.
        if (key != "quantize.imatrix.file" && key != "imatrix.datasets") {
            add(key, value_text(file, key));
        }
    }
    for (const TensorInfo& tensor : file.tensors()) {
        const Type type = build.type(tensor);
        std::vector<int64_t> shape = tensor.shape;
        while (shape.size() > 1 && shape.back() == 1) {
            shape.pop_back();
        }
        add(tensor.name,
            fmt::format("{} {}{}", type.name, fmt::join(shape, "x"),
                        bytes == TensorBytes::hashed
                            ? " " + short_hash(file.data(tensor, type.size_of(tensor.elements)))
                            : ""));
    }
    result.hashes["contents"] = sha256(wire::encode(result.contents));
    return result;
}

}  // namespace quantgate
