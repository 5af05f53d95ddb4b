#include "model/gguf_writer.h"

#include <array>

#include "base/files.h"

namespace quantgate {
namespace {

template <typename Number> void put(std::string& out, Number value) {
    out += as_chars(std::array{value});
}

void put(std::string& out, const std::string& text) {
    put<uint64_t>(out, text.size());
    out += text;
}

void put(std::string& out, const std::vector<uint32_t>& numbers) {
    put<uint32_t>(out, 4);
    put<uint64_t>(out, numbers.size());
    out += as_chars(numbers);
}

void align(std::string& out) {
    out.resize((out.size() + 31) / 32 * 32);
}

}  // namespace

std::string gguf_bytes(const std::map<std::string, GgufValue>& metadata,
                       const std::vector<GgufTensor>& tensors) {
    constexpr std::array<uint32_t, std::variant_size_v<GgufValue>> kKinds = {2, 4, 5, 6, 8, 7, 9};
    std::string head = "GGUF";
    put<uint32_t>(head, 3);
    put<uint64_t>(head, tensors.size());
    put<uint64_t>(head, metadata.size());
    for (const auto& [key, value] : metadata) {
        put(head, key);
        put(head, kKinds.at(value.index()));
        std::visit([&](const auto& held) { put(head, held); }, value);
    }
    std::string data;
    for (const GgufTensor& tensor : tensors) {
        put(head, tensor.name);
        put<uint32_t>(head, tensor.shape.size());
        head += as_chars(tensor.shape);
        put(head, tensor.type);
        put<uint64_t>(head, data.size());
        data += as_chars(tensor.data);
        align(data);
    }
    align(head);
    return head + data;
}

}  // namespace quantgate
