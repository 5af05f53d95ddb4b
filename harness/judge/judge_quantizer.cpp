#include <algorithm>

#include "base/error.h"
#include "harness/judge/judge.h"

namespace quantgate {
namespace {

/// Errors are fractions of the input's size. Below this, they are float rounding.
constexpr double kFloor = 1e-7;

double metric(const Result& result, const std::string& name) {
    if (!result.figures.contains(name)) {
        throw Error("{} has no {}; the run or the baseline is damaged", result.id, name);
    }
    return result.figures.at(name);
}

}  // namespace

Judgement judge_quantizer(const Result& before, const Result& after) {
    const auto moved = [&](const char* name, const char* verb) {
        return fmt::format("{} {} from {:.4g} to {:.4g}", name, verb, metric(before, name),
                           metric(after, name));
    };
    // A quantizer minimises the weighted error. It may give up the other two for that, and a
    // tipped tie moves them more.
    const double margin = after.margin(Margin::error);
    if (metric(after, "weighted_rmse") * (1 + margin) + kFloor < metric(before, "weighted_rmse")) {
        return {Outcome::changed, moved("weighted_rmse", "fell")};
    }
    for (const auto& [name, allowed] : {std::pair{"weighted_rmse", margin},
                                        {"rmse", std::max(margin, 0.05)},
                                        {"max_error", 1 + 2 * margin}}) {
        if (metric(after, name) > metric(before, name) * (1 + allowed) + kFloor) {
            return {Outcome::regressed, moved(name, "rose")};
        }
    }
    return {Outcome::changed, "other bytes, with no error worse beyond the margin"};
}

}  // namespace quantgate
