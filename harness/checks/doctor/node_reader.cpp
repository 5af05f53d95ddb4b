#include "harness/checks/doctor/node_reader.h"

#include <algorithm>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "quant/random.h"

namespace quantgate {
namespace {

template <typename T> float load_as(const char* bytes) {
    T value;
    std::memcpy(static_cast<void*>(&value), bytes, sizeof value);
    return static_cast<float>(value);
}

/// Null for a type that has blocks.
auto loader_of(int type) {
    return type == kF32    ? load_as<float>
           : type == kF16  ? load_as<Eigen::half>
           : type == kBf16 ? load_as<Eigen::bfloat16>
           : type == kI32  ? load_as<int32_t>
           : type == kI64  ? load_as<int64_t>
                           : nullptr;
}

}  // namespace

int64_t offset_of(const NodeTensor& tensor, const RowIndex& index) {
    int64_t offset = 0;
    for (int axis = 1; axis < 4; ++axis) {
        offset += static_cast<int64_t>(static_cast<uint64_t>(index.at(axis - 1)) %
                                       tensor.extent.at(axis)) *
                  tensor.strides.at(axis);
    }
    return offset;
}

std::vector<RowIndex> some_rows(const Extent& extent, int64_t most) {
    const int64_t rows = extent[1] * extent[2] * extent[3];
    const int64_t count = std::min(rows, most);
    Random random(rows);
    std::vector<RowIndex> chosen;
    for (int64_t i = 0; i < count; ++i) {
        const int64_t first = i * rows / count;
        const uint64_t choices = (i + 1) * rows / count - first;
        const int64_t row = i == 0 ? 0
                            : i == count - 1
                                ? rows - 1
                                : first + static_cast<int64_t>(random.next() % choices);
        chosen.push_back(
            {row % extent[1], row / extent[1] % extent[2], row / extent[1] / extent[2]});
    }
    return chosen;
}

bool NodeReader::can_read(const Node& node) const {
    const auto is_readable = [&](const NodeTensor& tensor) {
        const TensorInfo* stored = tensor.offset < 0 ? nullptr : file_.find(tensor.name);
        return tensor.type < 0 ||
               ((loader_of(tensor.type) != nullptr ||
                 std::ranges::count(build_.types, tensor.type, &Type::id) > 0) &&
                (tensor.offset < 0 ||
                 (stored != nullptr && std::cmp_equal(stored->type, tensor.type) &&
                  std::cmp_less_equal(tensor.offset + tensor.size,
                                      build_.type(*stored).size_of(stored->elements)))));
    };
    return is_readable(node.result) && std::ranges::all_of(node.operands, is_readable);
}

std::string_view NodeReader::bytes(const NodeTensor& tensor) const {
    return tensor.offset < 0 || !tensor.bytes.empty()
               ? std::string_view(tensor.bytes)
               : file_.data(*file_.find(tensor.name), tensor.offset + tensor.size)
                     .substr(tensor.offset);
}

Type NodeReader::type(const NodeTensor& tensor) const {
    return build_.type(TensorInfo{.type = static_cast<uint32_t>(tensor.type), .shape = {1}});
}

float NodeReader::value(const NodeTensor& tensor, int64_t column, const RowIndex& index) const {
    return loader_of(tensor.type)(
        &bytes(tensor)[offset_of(tensor, index) + column * tensor.strides[0]]);
}

Eigen::ArrayXXf NodeReader::rows(const NodeTensor& tensor, RowIndex first, int64_t count) const {
    const int64_t columns = tensor.extent[0];
    const std::string_view all = bytes(tensor);
    const auto load = loader_of(tensor.type);
    const Type own = type(tensor);
    Eigen::ArrayXXf values(columns, count);
    std::string blocks;
    for (int64_t row = 0; row < count; ++row, ++first[0]) {
        const char* start = &all[offset_of(tensor, first)];
        blocks.append(start, load != nullptr ? 0 : own.size_of(columns));
        for (int64_t i = 0; load != nullptr && i < columns; ++i) {
            values(i, row) = load(start + i * tensor.strides[0]);
        }
    }
    if (load == nullptr) {
        decoder_.decode(own, blocks.data(), {values.data(), static_cast<size_t>(values.size())});
    }
    return values;
}

std::string NodeReader::describe(const NodeTensor& tensor) const {
    std::vector<int64_t> sizes(tensor.extent.begin(), tensor.extent.end());
    while (sizes.size() > 2 && sizes.back() == 1) {
        sizes.pop_back();
    }
    return fmt::format("{} [{}]  {}", type(tensor).name, fmt::join(sizes, ", "), tensor.name);
}

}  // namespace quantgate
