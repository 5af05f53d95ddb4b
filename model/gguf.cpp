#include "model/gguf.h"

#include <algorithm>
#include <bit>
#include <charconv>

#include "base/sha256.h"
#include "model/cursor.h"

namespace quantgate {
namespace {

constexpr int64_t kMaxElements = int64_t{1} << 48;

std::string_view read_string(Cursor& in) {
    return in.take(in.read<uint64_t>());
}

double read_number(Cursor& in, ValueKind kind) {
    switch (kind) {
        case ValueKind::u8:
        case ValueKind::boolean:
            return in.read<uint8_t>();
        case ValueKind::i8:
            return in.read<int8_t>();
        case ValueKind::u16:
            return in.read<uint16_t>();
        case ValueKind::i16:
            return in.read<int16_t>();
        case ValueKind::u32:
            return in.read<uint32_t>();
        case ValueKind::i32:
            return in.read<int32_t>();
        case ValueKind::f32:
            return in.read<float>();
        case ValueKind::u64:
            return static_cast<double>(in.read<uint64_t>());
        case ValueKind::i64:
            return static_cast<double>(in.read<int64_t>());
        case ValueKind::f64:
            return in.read<double>();
        default:
            throw Error("{} is damaged: it has metadata of an unknown kind", in.file);
    }
}

/// Returns the array's length. Like ggml, refuses nested arrays.
double skip_array(Cursor& in) {
    const auto kind = in.read<ValueKind>();
    const auto length = in.read<uint64_t>();
    for (uint64_t i = 0; i < length; ++i) {
        if (kind == ValueKind::string) {
            read_string(in);
        } else {
            read_number(in, kind);
        }
    }
    return static_cast<double>(length);
}

TensorInfo read_tensor(Cursor& in) {
    TensorInfo tensor;
    tensor.name = read_string(in);
    for (auto left = in.read<uint32_t>(); left > 0; --left) {
        const auto size = in.read<int64_t>();
        if (size < 1 || size > kMaxElements / tensor.elements || tensor.shape.size() == 4) {
            throw Error("{} is damaged: a tensor has an impossible shape", in.file);
        }
        tensor.shape.push_back(size);
        tensor.elements *= size;
    }
    tensor.shape.resize(4, 1);
    tensor.type = in.read<uint32_t>();
    tensor.offset = in.read<uint64_t>();
    return tensor;
}

/// Without branches, so that loops over it vectorise.
float from_half(uint16_t bits) {
    const uint32_t magnitude = bits & 0x7fffU;
    // Scaling moves the exponent and normalises denormals; infinity and NaN get all its bits set.
    const auto scaled = std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude << 13) * 0x1p112F);
    const uint32_t special = ((magnitude + 0x400) >> 15) * 0x7f800000U;
    return std::bit_cast<float>(scaled | special | (bits & 0x8000U) << 16);
}

template <typename Convert> void widen(const char* halves, std::span<float> out, Convert convert) {
#pragma omp simd
    for (size_t i = 0; i < out.size(); ++i) {
        uint16_t bits = 0;
        std::memcpy(&bits, halves + 2 * i, 2);
        out[i] = convert(bits);
    }
}

}  // namespace

bool TensorInfo::is_float() const {
    return type == kTypeF32 || type == kTypeF16 || type == kTypeBF16;
}

bool TensorInfo::is_integer() const {
    return type >= kTypeI8 && type <= kTypeI64;
}

int TensorInfo::layer() const {
    int number = -1;
    if (name.starts_with("blk.")) {
        std::from_chars(&name[4], name.data() + name.size(), number);
    }
    return number;
}

std::string TensorInfo::role() const {
    return name.starts_with("blk.") ? name.substr(name.find('.', 4) + 1) : name;
}

Gguf::Gguf(const fs::path& path) {
    read_part(path);
    const double parts = number("split.count").value_or(1);
    if (!(parts > 1)) {
        return;
    }
    const auto ending = [&](int part) {
        return fmt::format("-{:05}-of-{:05.0f}.gguf", part, parts);
    };
    const std::string name = path.string();
    if (!name.ends_with(ending(1)) || number("split.no").value_or(0) != 0) {
        throw Error("{} is a part of a split model; give the first, whose name must end in {}",
                    name, ending(1));
    }
    for (int part = 2; part <= parts; ++part) {
        read_part(name.substr(0, name.size() - ending(1).size()) + ending(part));
    }
    if (number("split.tensors.count").value_or(tensors_.size()) !=
        static_cast<double>(tensors_.size())) {
        throw Error("the parts of {} do not belong together; download them again", name);
    }
}

void Gguf::read_part(const fs::path& path) {
    const std::string name = paths_.emplace_back(path).string();
    const std::string_view bytes = files_.emplace_back(path).bytes();
    refuse_placeholders(bytes, name);
    if (!bytes.starts_with("GGUF")) {
        throw Error("{} is not a GGUF file", name);
    }
    Cursor in{bytes.substr(4), name};
    if (const auto version = in.read<uint32_t>(); version != 2 && version != 3) {
        throw Error("{} has GGUF version {}; only little-endian 2 and 3 are read", name, version);
    }
    const auto tensor_count = in.read<uint64_t>();
    double alignment = 32;
    // The first part's metadata is the model's, so later values replace none.
    for (auto left = in.read<uint64_t>(); left > 0; --left) {
        const std::string_view entry = in.rest;
        const std::string key(read_string(in));
        const auto kind = in.read<ValueKind>();
        kinds_.emplace(key, kind);
        if (kind == ValueKind::string) {
            texts_.emplace(key, read_string(in));
        } else if (kind == ValueKind::array) {
            const std::string_view start = in.rest;
            numbers_.emplace(key, skip_array(in));
            arrays_.emplace(key, start.substr(0, start.size() - in.rest.size()));
        } else {
            const double value = read_number(in, kind);
            numbers_.emplace(key, value);
            alignment = key == "general.alignment" ? value : alignment;
        }
        if (data_.empty()) {
            raw_.entries.emplace(key, entry.substr(0, entry.size() - in.rest.size()));
        }
    }
    const std::string_view table = in.rest;
    for (auto left = tensor_count; left > 0; --left) {
        tensors_.emplace_back(read_tensor(in)).part = data_.size();
        if (!index_.emplace(tensors_.back().name, tensors_.size() - 1).second) {
            throw Error("{} is damaged: two tensors have the same name", name);
        }
    }
    if (!(alignment >= 1 && alignment <= kMiB)) {
        throw Error("{} is damaged: its alignment is {}", name, alignment);
    }
    const auto step = static_cast<size_t>(alignment);
    const size_t padding = (step - (bytes.size() - in.rest.size()) % step) % step;
    data_.push_back(in.rest.substr(std::min(padding, in.rest.size())));
    if (data_.size() == 1) {
        raw_.table = table.substr(0, table.size() - in.rest.size());
        raw_.data = data_.front();
    }
}

std::string Gguf::sha256() const {
    std::string hashes;
    for (const fs::path& path : paths_) {
        hashes += sha256_of_file(path);
    }
    return paths_.size() == 1 ? hashes : quantgate::sha256(hashes);
}

void Gguf::release() const {
    std::ranges::for_each(files_, &MappedFile::release);
}

std::string_view Gguf::array_bytes(const std::string& key) const {
    return is_array(key) ? arrays_.at(key) : "";
}

std::vector<double> Gguf::numbers(const std::string& key) const {
    std::vector<double> values;
    if (is_array(key)) {
        Cursor in{arrays_.at(key), paths_.front().string()};
        const auto kind = in.read<ValueKind>();
        for (auto left = in.read<uint64_t>(); kind != ValueKind::string && left > 0; --left) {
            values.push_back(read_number(in, kind));
        }
    }
    return values;
}

std::vector<std::string> Gguf::texts(const std::string& key) const {
    std::vector<std::string> values;
    if (is_array(key)) {
        Cursor in{arrays_.at(key), paths_.front().string()};
        const auto kind = in.read<ValueKind>();
        for (auto left = in.read<uint64_t>(); kind == ValueKind::string && left > 0; --left) {
            values.emplace_back(read_string(in));
        }
    }
    return values;
}

const TensorInfo* Gguf::find(std::string_view name) const {
    const auto found = index_.find(name);
    return found == index_.end() ? nullptr : &tensors_[found->second];
}

std::string_view Gguf::data(const TensorInfo& tensor, size_t size) const {
    Cursor in{data_[tensor.part], paths_[tensor.part].string()};
    in.take(tensor.offset);
    return in.take(size);
}

std::string_view Gguf::float_data(const TensorInfo& tensor) const {
    if (!tensor.is_float()) {
        throw Error("{} is already quantized (tensor {}); give an F32, F16 or BF16 file, or use "
                    "'quantgate eval'",
                    paths_.front().string(), tensor.name);
    }
    return data(tensor, tensor.elements * (tensor.type == kTypeF32 ? 4 : 2));
}

void Gguf::read_floats(const TensorInfo& tensor, int64_t first, std::span<float> out) const {
    const char* bytes = float_data(tensor).data();
    if (tensor.type == kTypeF32) {
        std::memcpy(out.data(), bytes + 4 * first, out.size_bytes());
    } else if (tensor.type == kTypeF16) {
        widen(bytes + 2 * first, out, [](uint16_t bits) { return from_half(bits); });
    } else {
        widen(bytes + 2 * first, out,
              [](uint32_t bits) { return std::bit_cast<float>(bits << 16); });
    }
}

std::vector<float> Gguf::floats(const TensorInfo& tensor) const {
    std::ignore = float_data(tensor);  // before trusting its size
    std::vector<float> values(tensor.elements);
    read_floats(tensor, 0, values);
    return values;
}

std::vector<std::string> Gguf::keys() const {
    std::vector<std::string> all;
    const auto key = [](const auto& entry) { return entry.first; };
    std::ranges::transform(numbers_, std::back_inserter(all), key);
    std::ranges::transform(texts_, std::back_inserter(all), key);
    return all;
}

std::optional<double> Gguf::number(const std::string& key) const {
    const auto found = numbers_.find(key);
    return found == numbers_.end() ? std::nullopt : std::optional(found->second);
}

std::string Gguf::text(const std::string& key) const {
    const auto found = texts_.find(key);
    return found == texts_.end() ? "" : found->second;
}

}  // namespace quantgate
