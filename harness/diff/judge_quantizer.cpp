#include "base/error.h"
#include "harness/diff/judge.h"

namespace quantgate {
namespace {

/// Errors are fractions of the input's size. Below this, they are float rounding.
constexpr double kFloor = 1e-7;
/// A quantizer minimises the weighted error. Other rounding, as from fused multiply-add, tips a few
/// near ties the other way: that hardly moves this error, but moves the other two more.
constexpr double kWeightedMargin = 0.01;
constexpr double kRmseMargin = 0.05;
constexpr double kMaximumMargin = 0.5;

}  // namespace

Judgement judge_quantizer(const Result& before, const Result& after) {
    if (after.id.ends_with("/format")) {
        return {Outcome::regressed,
                "stored bytes now decode differently, which breaks existing files"};
    }
    Judgement judgement{Outcome::changed, "other bytes, with no worse error"};
    for (const auto& [name, margin] : {std::pair{"max_error", kMaximumMargin},
                                       {"rmse", kRmseMargin},
                                       {"weighted_rmse", kWeightedMargin}}) {
        if (!before.metrics.contains(name) || !after.metrics.contains(name)) {
            throw Error("{} has no {}; the run or the baseline is damaged", after.id, name);
        }
        const double old_error = before.metrics.at(name);
        const double new_error = after.metrics.at(name);
        judgement.change[fmt::format("{}_change", name)] = new_error - old_error;
        if (new_error > old_error * (1 + margin) + kFloor) {
            judgement.outcome = Outcome::regressed;
            judgement.detail =
                fmt::format("{} rose from {:.4g} to {:.4g}", name, old_error, new_error);
        } else if (margin == kWeightedMargin && new_error < old_error * (1 - margin) - kFloor) {
            // Giving up the other two for it is what an importance matrix asks for.
            judgement.outcome = Outcome::changed;
            judgement.detail =
                fmt::format("{} fell from {:.4g} to {:.4g}", name, old_error, new_error);
        }
    }
    return judgement;
}

}  // namespace quantgate
