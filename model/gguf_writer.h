#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <variant>
#include <vector>

namespace quantgate {

using GgufValue =
    std::variant<uint16_t, uint32_t, int32_t, float, std::string, bool, std::vector<uint32_t>>;

struct GgufTensor {
    std::string name;
    uint32_t type = 0;
    std::vector<int64_t> shape;
    std::vector<char> data;
};

/// The bytes of a GGUF file of version 3.
std::string gguf_bytes(const std::map<std::string, GgufValue>& metadata,
                       const std::vector<GgufTensor>& tensors);

}  // namespace quantgate
