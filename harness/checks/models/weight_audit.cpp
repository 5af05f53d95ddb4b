#include "harness/checks/models/weight_audit.h"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>
#include <Eigen/Core>

#include "base/text.h"

namespace quantgate {
namespace {

/// Multiples of the usual error. Outliers and an imatrix raise it, and most where weights are few.
constexpr double kMostInAMatrix = 3;
constexpr double kMostInAStretch = 8;
/// The usual error of Q6_K is above it, and that of Q8_0, which takes no imatrix, is below.
constexpr double kFinestWithImatrix = 0.01;
constexpr int64_t kStretch = 256;
/// In fewer, a column's error may be small by chance.
constexpr int64_t kFewestRows = 32;
/// An error counts only if it is so much of the tensor's typical weight.
constexpr double kLeastShare = 0.01;

/// For normally distributed weights. Any file may have come by way of BF16.
double usual_error(const Type& type) {
    const std::string name = lower(type.name);
    const double bits = 8 * static_cast<double>(type.bytes) / static_cast<double>(type.block);
    return name.starts_with("tq") || name == "q2_0" || name.ends_with("_bn") ? 1  // ternary
           : name.starts_with("f8")                                          ? 0.03
                                    : std::max(0.002, std::exp2(1 - bits));
}

/// An imatrix may have a quantizer cut down a few large weights that meet no activations.
double noise_but_for_clipping(const auto& original, const auto& decoded) {
    Eigen::ArrayXf squares = (decoded - original).square();
    for (int left = 4; left > 0; --left) {
        Eigen::Index worst = 0;
        squares.maxCoeff(&worst);
        const float kept = decoded[worst] / original[worst];
        squares[worst] *= kept > 0.25 && kept < 1 ? 0 : 1;
    }
    return squares.mean();
}

auto array_of(std::span<const float> values) {
    return Eigen::Map<const Eigen::ArrayXf>(values.data(), std::ssize(values));
}

double cosine(const auto& a, const auto& b) {
    return (a * b).sum() / std::sqrt(a.square().sum() * b.square().sum());
}

/// The coarsest types keep neither sizes nor signs well, but always one of them.
bool unrelated(const auto& original, const auto& decoded) {
    const auto products = original * decoded;
    return original.size() >= kStretch && cosine(original, decoded) < 0.25 &&
           (products > 0).count() < 3 * (products < 0).count() / 2;
}

}  // namespace

WeightAudit::WeightAudit(const TensorInfo& tensor, const Type& type, const Type& original_type)
    : rows_(tensor.shape[1]),
      usual_(std::max(usual_error(type), usual_error(original_type))),
      faintest_(type.block > 1 || original_type.block > 1 ? 2e-4 : 1e-7),
      may_stretch_(matches_one_of("q4_1 q5_1", lower(type.name))),
      matrices_(tensor.shape[2] * tensor.shape[3]),
      column_noise_(tensor.shape[0]) {}

WeightAudit::Suspect WeightAudit::suspect_at(std::span<const float> original,
                                             std::span<const float> decoded, int64_t start,
                                             Power power) const {
    Suspect suspect{taken_, power};
    const int64_t count = std::min<int64_t>(kStretch, std::ssize(original) - start);
    double worst = 0;
    for (int64_t block = start; block + kBlock <= start + count; block += kBlock) {
        const Eigen::Array<float, kBlock, 1> error =
            array_of(decoded.subspan(block, kBlock)) - array_of(original.subspan(block, kBlock));
        if (const double noise = error.square().sum() / static_cast<double>(count); noise > worst) {
            worst = noise;
            suspect.block = block;
        }
    }
    if (worst == 0) {
        return suspect;
    }
    const auto right = array_of(original.subspan(suspect.block, kBlock));
    const auto own = array_of(decoded.subspan(suspect.block, kBlock));
    const double most = std::pow(kMostInAStretch * usual_, 2) * power.signal;
    if (power.noise - worst < most && cosine(right - right.mean(), own - own.mean()) > 0.9) {
        for (int i = 0; i < kBlock; ++i) {
            suspect.right[i] = std::pow(own[i] - right[i], 2) < most / 4;
        }
    }
    return suspect;
}

/// For a column that meets massive activations, an imatrix may give a block any scale that gets
/// that one weight right. Such a column shows by its small error in all the rows.
void WeightAudit::excuse_sacrifices() {
    const int64_t first = taken_ - rows_;
    Power& matrix = matrices_.at(first / rows_);
    const double favoured = usual_ * usual_ * matrix.signal * static_cast<double>(rows_) / 9;
    const auto own = std::ranges::lower_bound(suspects_, first, {}, &Suspect::row);
    const auto is_excused = [&](const Suspect& suspect) {
        for (int i = 0; i < kBlock; ++i) {
            if (suspect.right[i] && column_noise_[suspect.block + i] < favoured) {
                matrix.noise -= suspect.power.noise * kStretch /
                                static_cast<double>(rows_ * std::ssize(column_noise_));
                return true;
            }
        }
        return false;
    };
    if (rows_ >= kFewestRows && may_stretch_) {
        suspects_.erase(std::remove_if(own, suspects_.end(), is_excused), suspects_.end());
    }
    std::ranges::fill(column_noise_, 0);
}

void WeightAudit::take(std::span<const float> original, std::span<const float> decoded) {
    const auto own = array_of(decoded);
    const auto right = array_of(original);
    Power row;
    const size_t earlier = suspects_.size();
    for (int64_t start = 0; start < own.size(); start += kStretch) {
        const auto count = std::min<int64_t>(kStretch, own.size() - start);
        const Power part{right.segment(start, count).square().mean(),
                         (own - right).segment(start, count).square().mean()};
        const double share = static_cast<double>(count) / static_cast<double>(own.size());
        row = {row.signal + share * part.signal, row.noise + share * part.noise};
        if (const double most = std::pow(kMostInAStretch * usual_, 2) * part.signal;
            part.noise > most && (usual_ < kFinestWithImatrix ||
                                  noise_but_for_clipping(right.segment(start, count),
                                                         own.segment(start, count)) > most)) {
            suspects_.push_back(suspect_at(original, decoded, start, part));
        }
    }
    if (row.noise > row.signal / 2 && ((own == 0).all() || unrelated(right, own))) {
        suspects_.resize(earlier);
        suspects_.push_back({taken_, row, (own == 0).all()});
    }
    Eigen::Map<Eigen::ArrayXf>(column_noise_.data(), own.size()) += (own - right).square();
    Power& matrix = matrices_.at(taken_++ / rows_);
    matrix.signal += row.signal / static_cast<double>(rows_);
    matrix.noise += row.noise / static_cast<double>(rows_);
    if (taken_ % rows_ == 0) {
        excuse_sacrifices();
    }
}

std::string WeightAudit::place_of(const std::set<int>& rows) const {
    std::set<int> experts;
    for (const int row : rows) {
        experts.insert(static_cast<int>(row / rows_));
    }
    const std::set<int>& named = matrices_.size() > 1 ? experts : rows;
    return std::ssize(rows) == taken_
               ? "throughout"
               : fmt::format("in {}{}{} {}",
                             matrices_.size() > 1 ? fmt::format("{} row{} of ", rows.size(),
                                                                rows.size() == 1 ? "" : "s")
                                                  : "",
                             matrices_.size() > 1 ? "expert" : "row", named.size() == 1 ? "" : "s",
                             first_few(ranges_of(named), 4));
}

std::string WeightAudit::finding() const {
    double typical = 0;
    for (const Power& matrix : matrices_) {
        typical += matrix.signal / static_cast<double>(matrices_.size());
    }
    const double least = std::max(faintest_ * faintest_, kLeastShare * kLeastShare * typical);
    std::set<int> rows;
    Power wrong;
    bool zeros = true;
    for (const Suspect& suspect : suspects_) {
        if (suspect.power.noise > least) {
            rows.insert(suspect.row);
            wrong = {wrong.signal + suspect.power.signal, wrong.noise + suspect.power.noise};
            zeros &= suspect.zeros;
        }
    }
    const bool by_rows = !rows.empty();
    for (int matrix = 0; const auto& [signal, noise] : matrices_) {
        if (!by_rows && noise > std::max(least, std::pow(kMostInAMatrix * usual_, 2) * signal)) {
            for (int64_t row = 0; row < rows_; ++row) {
                rows.insert(static_cast<int>(matrix * rows_ + row));
            }
            wrong = {wrong.signal + signal, wrong.noise + noise};
        }
        ++matrix;
    }
    return rows.empty()        ? ""
           : by_rows && zeros  ? "has zeros " + place_of(rows)
           : wrong.signal == 0 ? "has weights in place of zeros " + place_of(rows)
                               : fmt::format("is off by {:.3g}% {}, where its type loses {:.2g}%",
                                             100 * std::sqrt(wrong.noise / wrong.signal),
                                             place_of(rows), 100 * usual_);
}

}  // namespace quantgate
