#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "base/files.h"

namespace quantgate {

struct TensorInfo {
    std::string name;
    uint32_t type = 0;           ///< A ggml type id.
    std::vector<int64_t> shape;  ///< Four sizes, row length first.
    int64_t elements = 1;
    uint64_t offset = 0;  ///< From the start of the tensor data.
};

/// A little-endian GGUF file of version 2 or 3, read without ggml.
class Gguf {
  public:
    explicit Gguf(const fs::path& path);

    [[nodiscard]] const std::vector<TensorInfo>& tensors() const { return tensors_; }
    [[nodiscard]] const TensorInfo* find(std::string_view name) const;

    /// The tensor's bytes. Only the build knows the size of a quantized tensor.
    [[nodiscard]] std::string_view data(const TensorInfo& tensor, size_t size) const;

    /// The bytes of an F32, F16 or BF16 tensor; any other type is an error.
    [[nodiscard]] std::string_view float_data(const TensorInfo& tensor) const;
    [[nodiscard]] std::vector<float> floats(const TensorInfo& tensor) const;
    void read_floats(const TensorInfo& tensor, int64_t first, std::span<float> out) const;

    /// An array counts as its length.
    [[nodiscard]] std::optional<double> number(const std::string& key) const;
    /// Empty if the key is absent.
    [[nodiscard]] std::string text(const std::string& key) const;
    [[nodiscard]] std::vector<std::string> keys() const;
    [[nodiscard]] bool is_array(const std::string& key) const { return arrays_.contains(key); }

  private:
    std::string name_;
    MappedFile file_;
    std::string_view data_;
    std::vector<TensorInfo> tensors_;
    std::map<std::string, size_t, std::less<>> index_;
    std::map<std::string, double> numbers_;
    std::map<std::string, std::string> texts_;
    std::set<std::string> arrays_;
};

}  // namespace quantgate
