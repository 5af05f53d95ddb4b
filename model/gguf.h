#pragma once

#include <cstdint>
#include <list>
#include <map>
#include <optional>

#include <vector>

#include "base/files.h"

namespace quantgate {

/// Of metadata, by GGUF's numbers.
enum class ValueKind : uint32_t {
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

/// ggml's ids of the float types.
constexpr uint32_t kTypeF32 = 0;
constexpr uint32_t kTypeF16 = 1;
constexpr uint32_t kTypeI8 = 24;
constexpr uint32_t kTypeI64 = 27;
constexpr uint32_t kTypeBF16 = 30;

struct TensorInfo {
    std::string name;
    uint32_t type = 0;           ///< A ggml type id.
    std::vector<int64_t> shape;  ///< Four sizes, row length first.
    int64_t elements = 1;
    uint64_t offset = 0;  ///< From the start of the tensor data of its part.
    size_t part = 0;

    /// Whether it is F32, F16 or BF16.
    [[nodiscard]] bool is_float() const;
    /// Whether it is I8, I16, I32 or I64, as tables of ids are.
    [[nodiscard]] bool is_integer() const;
    /// The number in "blk.N.", or -1.
    [[nodiscard]] int layer() const;
    /// The name without that prefix.
    [[nodiscard]] std::string role() const;
};

/// A little-endian GGUF file of version 2 or 3, read without ggml. The first part of a split model
/// stands for all its parts.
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
    /// An array's elements. Empty if the key is absent, or is no array of numbers.
    [[nodiscard]] std::vector<double> numbers(const std::string& key) const;
    /// The same for strings.
    [[nodiscard]] std::vector<std::string> texts(const std::string& key) const;
    /// Empty if the key is absent.
    [[nodiscard]] std::string text(const std::string& key) const;
    [[nodiscard]] std::vector<std::string> keys() const;
    [[nodiscard]] ValueKind kind(const std::string& key) const { return kinds_.at(key); }
    [[nodiscard]] bool is_array(const std::string& key) const { return arrays_.contains(key); }

    /// An array's elements as they are stored. Empty if the key is absent.
    [[nodiscard]] std::string_view array_bytes(const std::string& key) const;

    /// As stored: each key with its value, and the first part's table of tensors and their data.
    struct Raw {
        std::map<std::string, std::string_view> entries;
        std::string_view table;
        std::string_view data;
    };
    [[nodiscard]] const Raw& raw() const { return raw_; }

    [[nodiscard]] const std::vector<fs::path>& paths() const { return paths_; }
    /// The bytes of a part that come after its metadata.
    [[nodiscard]] size_t data_size(size_t part) const { return data_[part].size(); }
    /// Of the file, or of its parts' hashes.
    [[nodiscard]] std::string sha256() const;
    /// Gives back the memory of what has been read.
    void release() const;

  private:
    void read_part(const fs::path& path);

    std::vector<fs::path> paths_;
    std::list<MappedFile> files_;
    std::vector<std::string_view> data_;  ///< By part.
    Raw raw_;
    std::vector<TensorInfo> tensors_;
    std::map<std::string, size_t, std::less<>> index_;
    std::map<std::string, ValueKind> kinds_;
    std::map<std::string, double> numbers_;
    std::map<std::string, std::string> texts_;
    std::map<std::string, std::string_view> arrays_;
};

}  // namespace quantgate
