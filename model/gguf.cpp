#include "model/gguf.h"

#include <algorithm>
#include <bit>

#include "model/cursor.h"

namespace quantgate {
namespace {

enum class Kind : uint32_t {
    u8,
    i8,
    u16,
    i16,
    u32,
    i32,
    f32,
    boolean,
    string,
    array,
    u64,
    i64,
    f64
};

constexpr uint32_t kTypeF32 = 0;
constexpr uint32_t kTypeF16 = 1;
constexpr uint32_t kTypeBF16 = 30;
constexpr int64_t kMaxElements = int64_t{1} << 48;

std::string_view read_string(Cursor& in) {
    return in.take(in.read<uint64_t>());
}

double read_number(Cursor& in, Kind kind) {
    switch (kind) {
        case Kind::u8:
        case Kind::boolean:
            return in.read<uint8_t>();
        case Kind::i8:
            return in.read<int8_t>();
        case Kind::u16:
            return in.read<uint16_t>();
        case Kind::i16:
            return in.read<int16_t>();
        case Kind::u32:
            return in.read<uint32_t>();
        case Kind::i32:
            return in.read<int32_t>();
        case Kind::f32:
            return in.read<float>();
        case Kind::u64:
            return static_cast<double>(in.read<uint64_t>());
        case Kind::i64:
            return static_cast<double>(in.read<int64_t>());
        case Kind::f64:
            return in.read<double>();
        default:
            throw Error("{} is damaged: it has metadata of an unknown kind", in.file);
    }
}

/// Returns the array's length. Like ggml, refuses nested arrays.
double skip_array(Cursor& in) {
    const auto kind = in.read<Kind>();
    const auto length = in.read<uint64_t>();
    for (uint64_t i = 0; i < length; ++i) {
        if (kind == Kind::string) {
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

Gguf::Gguf(const fs::path& path) : name_(path.string()), file_(path) {
    refuse_placeholders(file_.bytes(), name_);
    if (!file_.bytes().starts_with("GGUF")) {
        throw Error("{} is not a GGUF file", name_);
    }
    Cursor in{file_.bytes().substr(4), name_};
    if (const auto version = in.read<uint32_t>(); version != 2 && version != 3) {
        throw Error("{} has GGUF version {}; only little-endian 2 and 3 are read", name_, version);
    }
    const auto tensor_count = in.read<uint64_t>();
    for (auto left = in.read<uint64_t>(); left > 0; --left) {
        const std::string key(read_string(in));
        if (const auto kind = in.read<Kind>(); kind == Kind::string) {
            texts_[key] = read_string(in);
        } else if (kind == Kind::array) {
            numbers_[*arrays_.insert(key).first] = skip_array(in);
        } else {
            numbers_[key] = read_number(in, kind);
        }
    }
    while (tensors_.size() < tensor_count) {
        tensors_.push_back(read_tensor(in));
        if (!index_.emplace(tensors_.back().name, tensors_.size() - 1).second) {
            throw Error("{} is damaged: two tensors have the same name", name_);
        }
    }
    const double alignment = number("general.alignment").value_or(32);
    if (!(alignment >= 1 && alignment <= kMiB)) {
        throw Error("{} is damaged: its alignment is {}", name_, alignment);
    }
    const auto step = static_cast<size_t>(alignment);
    const size_t padding = (step - (file_.bytes().size() - in.rest.size()) % step) % step;
    data_ = in.rest.substr(std::min(padding, in.rest.size()));
}

const TensorInfo* Gguf::find(std::string_view name) const {
    const auto found = index_.find(name);
    return found == index_.end() ? nullptr : &tensors_[found->second];
}

std::string_view Gguf::data(const TensorInfo& tensor, size_t size) const {
    Cursor in{data_, name_};
    in.take(tensor.offset);
    return in.take(size);
}

std::string_view Gguf::float_data(const TensorInfo& tensor) const {
    if (tensor.type != kTypeF32 && tensor.type != kTypeF16 && tensor.type != kTypeBF16) {
        throw Error("{} is already quantized (tensor {}); give an F32, F16 or BF16 file", name_,
                    tensor.name);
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
