#include "model/gguf_writer.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/system.h"

namespace quantgate {
namespace {

template <typename Number> void put(std::string& out, Number value) {
    out += as_chars(std::array{value});
}

void put(std::string& out, const std::string& text) {
    put<uint64_t>(out, text.size());
    out += text;
}

void put(std::string& out, const GgufNumbers& value) {
    put(out, value.is_array ? ValueKind::array : value.kind);
    if (value.is_array) {
        put(out, value.kind);
        put<uint64_t>(out, value.numbers.size());
    }
    for (const double number : value.numbers) {
        if (value.kind == ValueKind::f32) {
            put(out, static_cast<float>(number));
        } else if (value.kind == ValueKind::boolean) {
            put(out, number != 0);
        } else if (value.kind == ValueKind::u8) {
            put(out, static_cast<uint8_t>(number));
        } else if (value.kind == ValueKind::u64) {
            put(out, static_cast<uint64_t>(number));
        } else {
            put(out, static_cast<int32_t>(number));
        }
    }
}

void put(std::string& out, const std::vector<std::string>& texts) {
    put(out, ValueKind::array);
    put(out, ValueKind::string);
    put<uint64_t>(out, texts.size());
    for (const std::string& text : texts) {
        put(out, text);
    }
}

uint64_t aligned(uint64_t size) {
    return (size + 31) / 32 * 32;
}

}  // namespace

void write_gguf(const fs::path& path, const std::map<std::string, GgufValue>& metadata,
                const std::vector<GgufTensor>& tensors) {
    constexpr std::array kKinds = {ValueKind::u16, ValueKind::u32,    ValueKind::i32,
                                   ValueKind::f32, ValueKind::string, ValueKind::boolean};
    std::string head = "GGUF";
    put<uint32_t>(head, 3);
    put<uint64_t>(head, tensors.size());
    put<uint64_t>(head, metadata.size());
    for (const auto& [key, value] : metadata) {
        put(head, key);
        if (value.index() < kKinds.size()) {
            put(head, kKinds[value.index()]);
        }
        std::visit([&](const auto& held) { put(head, held); }, value);
    }
    std::vector<uint64_t> offsets = {0};
    for (const GgufTensor& tensor : tensors) {
        put(head, tensor.name);
        put<uint32_t>(head, tensor.shape.size());
        head += as_chars(tensor.shape);
        put(head, tensor.type);
        put(head, offsets.back());
        offsets.push_back(aligned(offsets.back() + tensor.data.size() + tensor.hole));
    }
    std::error_code error;
    fs::remove(path, error);  // overwriting makes ext4 wait for the disk
    std::ofstream out(path, std::ios::binary);
    out << head;
    for (size_t i = 0; i < tensors.size(); ++i) {
        if (!tensors[i].data.empty()) {
            out.seekp(static_cast<std::streamoff>(aligned(head.size()) + offsets[i]))
                << as_chars(tensors[i].data);
        }
    }
    out.close();
    allow_holes(path);
    fs::resize_file(path, aligned(head.size()) + offsets.back(), error);
    if (!out || error) {
        throw Error("cannot write {}; is the disk full?", path.string());
    }
}

std::string part_name(const fs::path& prefix, int part, int parts) {
    return fmt::format("{}-{:05}-of-{:05}.gguf", prefix.string(), part + 1, parts);
}

bool is_later_part(const std::string& path, const std::vector<std::string>& words) {
    const size_t count = path.rfind("-of-");
    return count != std::string::npos && count >= 5 && path.substr(count - 5, 5) != "00001" &&
           std::ranges::count(words, std::string(path).replace(count - 5, 5, "00001")) > 0;
}

fs::path write_parts(const fs::path& prefix, int parts,
                     const std::map<std::string, GgufValue>& metadata,
                     std::vector<GgufTensor> tensors) {
    std::vector<std::vector<GgufTensor>> shares(parts);
    for (size_t i = 0; i < tensors.size(); ++i) {
        shares[i * parts / tensors.size()].push_back(std::move(tensors[i]));
    }
    for (int part = 0; part < parts; ++part) {
        auto own = part == 0 ? metadata : std::map<std::string, GgufValue>();
        if (parts > 1) {
            own["split.no"] = static_cast<uint16_t>(part);
            own["split.count"] = static_cast<uint16_t>(parts);
            own["split.tensors.count"] = static_cast<int32_t>(tensors.size());
        }
        write_gguf(part_name(prefix, part, parts), own, shares[part]);
    }
    return part_name(prefix, 0, parts);
}

}  // namespace quantgate
