#include <algorithm>

#include <fmt/format.h>

#include "harness/judge/judge.h"

namespace quantgate {
namespace {

/// Paths differ by how they round activations. The baseline's worst path shows what that costs this
/// file, and other kernels move it by a small factor. docs/statistics.md has the measurements.
constexpr double kPathFactor = 5;

/// In nats. Unquantized files round nothing but the KV cache, which flash attention does otherwise.
constexpr double kPathFloor = 1e-5;

/// A path's mean KLD without the tokens that rounding sent to other experts.
double steady_kld(const Result& result, const std::string& name) {
    return result.figures.at(name) - value_or(result.figures, "rerouted_" + name, 0);
}

}  // namespace

Judgement judge_paths(const Result& before, const Result& after) {
    double level = 0;
    for (const auto& [name, kld] : before.figures) {
        level = std::max(level, name.starts_with("kld_") ? steady_kld(before, name) : 0);
    }
    for (const auto& [name, kld] : after.figures) {
        if (name.starts_with("kld_") &&
            steady_kld(after, name) > kPathFactor * level + kPathFloor) {
            return {
                Outcome::regressed,
                fmt::format(
                    "the path '{}' has a mean KLD of {:.3g}; the baseline's worst path has {:.3g}",
                    name.substr(4), steady_kld(after, name), level)};
        }
    }
    for (const auto& [name, kld] : before.figures) {
        if (name.starts_with("kld_") && !after.figures.contains(name)) {
            return {Outcome::missing, fmt::format("the path '{}' was not run", name.substr(4))};
        }
    }
    return {Outcome::changed, "other bits, within the tolerance"};
}

}  // namespace quantgate
