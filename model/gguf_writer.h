#pragma once

#include <variant>

#include "model/gguf.h"

namespace quantgate {

/// One number or an array, of the kinds u32, i32, u64, f32 or boolean.
struct GgufNumbers {
    ValueKind kind = ValueKind::u32;
    bool is_array = false;
    std::vector<double> numbers;
};

using GgufValue = std::variant<uint16_t, uint32_t, int32_t, float, std::string, bool, GgufNumbers,
                               std::vector<std::string>>;

struct GgufTensor {
    std::string name;
    uint32_t type = 0;
    std::vector<int64_t> shape;
    std::vector<char> data;
    uint64_t hole = 0;  ///< In place of data: so many bytes, which take no room on the disk.
};

/// Writes a GGUF file of version 3, without waiting for the disk.
void write_gguf(const fs::path& path, const std::map<std::string, GgufValue>& metadata,
                const std::vector<GgufTensor>& tensors);

/// "PREFIX-00001-of-00003.gguf" for part 0 of 3.
std::string part_name(const fs::path& prefix, int part, int parts);

/// A shell pattern names every part of a split model, and the first stands for them all.
bool is_later_part(const std::string& path, const std::vector<std::string>& words);

/// Writes a model in parts, as llama-gguf-split does, and returns the first.
fs::path write_parts(const fs::path& prefix, int parts,
                     const std::map<std::string, GgufValue>& metadata,
                     std::vector<GgufTensor> tensors);

}  // namespace quantgate
