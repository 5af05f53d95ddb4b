#include <algorithm>

#include <fmt/format.h>

#include "harness/judge/judge.h"

namespace quantgate {
namespace {

/// Paths differ by how they round activations. The baseline's worst path shows what that costs this
/// file, and other kernels move it by a small factor. docs/reasons/statistics.md has the
/// measurements.
constexpr double kPathFactor = 5;

/// In nats. Unquantized files round nothing but the KV cache, which flash attention does otherwise.
constexpr double kPathFloor = 1e-5;

/// A path's mean KLD without the tokens that rounding sent to other experts.
Metrics steady_klds(const Result& result) {
    Metrics klds = result.as<PathLosses>().kld;
    for (const auto& [path, part] : result.as<PathLosses>().rerouted_kld) {
        klds[path] -= part;
    }
    return klds;
}

}  // namespace

Judgement judge_paths(const Result& before, const Result& after) {
    const Metrics old = steady_klds(before);
    const Metrics now = steady_klds(after);
    double level = 0;
    for (const auto& [path, kld] : old) {
        level = std::max(level, kld);
    }
    for (const auto& [path, kld] : now) {
        if (kld > kPathFactor * level + kPathFloor) {
            return {Outcome::regressed,
                    fmt::format("the path '{}' has a mean KLD of {:.3g}; the baseline's worst path "
                                "has {:.3g}",
                                path, kld, level)};
        }
    }
    for (const auto& [path, kld] : old) {
        if (!now.contains(path)) {
            return {Outcome::missing, fmt::format("the path '{}' was not run", path)};
        }
    }
    return {Outcome::changed, "other bits, within the tolerance"};
}

}  // namespace quantgate
