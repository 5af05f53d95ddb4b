#include "harness/judge/rounding.h"

#include <algorithm>
#include <cmath>

namespace quantgate {
namespace {

/// A few dozen signed errors measure the correlation only roughly, and too little noise is a false
/// alarm.
constexpr double kCaution = 1.5;

}  // namespace

Rewriting rewriting(const Result& before, const Result& after) {
    Rewriting found;
    std::map<std::string, int> counts;
    for (const auto& [name, now] : after.tensors) {
        if (const auto old = before.tensors.find(name);
            old != before.tensors.end() && old->second != now) {
            found.retyped |= old->second.type != now.type;
            found.share += 1.0 / static_cast<double>(after.tensors.size());
            if (old->second.type == now.type && ++counts[now.type] > counts[found.type]) {
                found.type = now.type;
            }
        }
    }
    return found;
}

std::optional<Requantization> requantization(const Result& before, const Result& after) {
    if (before.tensors == after.tensors || before.tensors.empty() || after.tensors.empty()) {
        return std::nullopt;
    }
    double old_squares = 0;
    double new_squares = 0;
    double all = 0;
    double unrelated = 0;
    bool rewritten = false;
    for (const auto& [name, now] : after.tensors) {
        const TensorRecord old =
            before.tensors.contains(name) ? before.tensors.at(name) : TensorRecord();
        const double square = std::pow(std::max(old.error, now.error), 2);
        all += square;
        // KLD is quadratic in the errors, so its noise goes by 1 - r^2 for their correlation r. The
        // squared distance between two signed errors is 2 (1 - r) on average, which is no less.
        unrelated += old == now ? 0
                     : old.type == now.type && old.signed_error && now.signed_error
                         ? square * kCaution * std::pow(*old.signed_error - *now.signed_error, 2)
                         : square;
        if (old.type == now.type && old.error > 0 && now.error > 0) {
            old_squares += old.error * old.error;
            new_squares += now.error * now.error;
            rewritten |= old != now;
        }
    }
    Requantization found{.redrawn = all > 0 ? std::min(1.0, unrelated / all) : 1};
    if (rewritten) {
        found.error = std::sqrt(new_squares / old_squares) - 1;
    }
    return found;
}

}  // namespace quantgate
