#include <algorithm>

#include "base/error.h"
#include "harness/judge/judge.h"

namespace quantgate {
namespace {

/// Errors are fractions of the input's size. Below this, they are float rounding.
constexpr double kFloor = 1e-7;

}  // namespace

Judgement judge_quantizer(const Result& before, const Result& after) {
    const auto& old = before.as<QuantizerErrors>();
    const auto& now = after.as<QuantizerErrors>();
    for (const QuantizerErrors* errors : {&old, &now}) {
        if (!errors->rmse || !errors->max_error || !errors->weighted_rmse) {
            throw Error("{} has lost its errors; the run or the baseline is damaged", after.id);
        }
    }
    // A quantizer minimises the weighted error. It may give up the other two for that, and a
    // tipped tie moves them more.
    const double margin = after.margin(Margin::error);
    if (*now.weighted_rmse * (1 + margin) + kFloor < *old.weighted_rmse) {
        return {Outcome::changed, fmt::format("weighted_rmse fell from {:.4g} to {:.4g}",
                                              *old.weighted_rmse, *now.weighted_rmse)};
    }
    for (const auto& [name, from, to, allowed] :
         {std::tuple{"weighted_rmse", *old.weighted_rmse, *now.weighted_rmse, margin},
          {"rmse", *old.rmse, *now.rmse, std::max(margin, 0.05)},
          {"max_error", *old.max_error, *now.max_error, 1 + 2 * margin}}) {
        if (to > from * (1 + allowed) + kFloor) {
            return {Outcome::regressed,
                    fmt::format("{} rose from {:.4g} to {:.4g}", name, from, to)};
        }
    }
    return {Outcome::changed, "other bytes, with no error worse beyond the margin"};
}

}  // namespace quantgate
