#include "harness/checks/doctor/damage.h"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>
#include <Eigen/Core>

namespace quantgate {
namespace {

constexpr int64_t kValuesAtOnce = 1 << 20;
/// Training leaves a few dead rows, but not so many side by side.
constexpr int64_t kLeastHole = 16;
/// A weight is taken for garbage if it passes this, and this multiple of the usual row's largest.
constexpr float kAbsurd = 1000;

/// The largest size in each row, or NaN.
std::vector<float> row_peaks(const TensorInfo& tensor, const WeightReader& reader) {
    const int64_t columns = tensor.shape[0];
    const int64_t rows = tensor.elements / columns;
    std::vector<float> peaks;
    for (int64_t first = 0; first < rows; first = std::ssize(peaks)) {
        Eigen::ArrayXXf values(columns, std::min(kValuesAtOnce / columns + 1, rows - first));
        reader(tensor, first * columns, {values.data(), static_cast<size_t>(values.size())});
        for (const auto& row : values.colwise()) {
            peaks.push_back(row.abs().maxCoeff() + (row * 0).sum());
        }
    }
    return peaks;
}

std::string damage_in(const TensorInfo& tensor, const std::vector<float>& peaks) {
    const auto at = [&](auto row) { return row - peaks.begin(); };
    if (const auto row =
            std::ranges::find_if(peaks, [](float peak) { return !std::isfinite(peak); });
        row != peaks.end()) {
        return fmt::format("has NaN or infinity in row {}", at(row));
    }
    if (!tensor.name.ends_with(".weight") || peaks.size() == 1) {
        return tensor.name.ends_with("_norm.weight") && peaks[0] == 0 ? "is all zeros" : "";
    }
    std::vector<float> sorted = peaks;
    std::ranges::sort(sorted);
    if (sorted.back() > kAbsurd * std::max(1.0F, sorted[sorted.size() / 2])) {
        return fmt::format("has a weight of {:.0f} in row {}, where most rows stay below {:.2g}",
                           sorted.back(), at(std::ranges::max_element(peaks)),
                           sorted[sorted.size() / 2]);
    }
    // A vocabulary has unused tokens, and a matrix may be padded at its end.
    const bool of_tokens = tensor.layer() < 0;
    const int64_t rows = tensor.shape[1];
    for (auto start = std::ranges::find(peaks, 0); start != peaks.end();) {
        const auto end = std::find_if(start, peaks.end(), std::identity());
        const int64_t least = of_tokens ? rows / 2 : at(end) % rows == 0 ? rows / 4 : 0;
        if (end - start >= std::max(kLeastHole, least)) {
            return end - start == std::ssize(peaks)
                       ? "is all zeros"
                       : fmt::format("has only zeros in rows {} to {}", at(start), at(end) - 1);
        }
        start = std::find(end, peaks.end(), 0);
    }
    return "";
}

}  // namespace

std::vector<std::string> damaged_tensors(const Gguf& file, const WeightReader& reader,
                                         const Capabilities& build) {
    std::vector<std::string> lines;
    for (const TensorInfo& tensor : file.tensors()) {
        if (tensor.is_integer() || tensor.elements == 0) {
            continue;
        }
        if (const std::string damage = damage_in(tensor, row_peaks(tensor, reader));
            !damage.empty()) {
            lines.push_back(
                fmt::format("{} ({}) {}", tensor.name, build.type(tensor).name, damage));
        }
        file.release();
    }
    return lines;
}

}  // namespace quantgate
