#include "harness/judge/rounding.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace quantgate {
namespace {

/// A few dozen sketches measure the correlation only roughly, and too little luck is a false alarm.
constexpr double kCaution = 1.5;

/// From a change of squares to one of their roots, as a fraction.
Change in_rmse(const Change& squares, double level) {
    const auto root = [&](double change) {
        return std::sqrt(std::max(0.0, 1 + change / level)) - 1;
    };
    return {root(squares.estimate), squares.error / level / 2, root(squares.low),
            root(squares.high), root(squares.detectable)};
}

}  // namespace

std::optional<Requantization> requantization(const Result& before, const Result& after,
                                             double alpha) {
    if (before.tensors == after.tensors || before.tensors.empty() || after.tensors.empty()) {
        return std::nullopt;
    }
    std::vector<double> old_squares;
    std::vector<double> new_squares;
    double all = 0;
    double unrelated = 0;
    bool rewritten = false;
    for (const auto& [name, now] : after.tensors) {
        const TensorRecord old =
            before.tensors.contains(name) ? before.tensors.at(name) : TensorRecord();
        const double square = std::pow(std::max(old.error, now.error), 2);
        all += square;
        // KLD is quadratic in the errors, so its luck goes by 1 - r^2 for their correlation r. The
        // squared distance between two sketches is 2 (1 - r) on average, which is no less.
        unrelated += old == now ? 0
                     : old.type == now.type && old.sketch && now.sketch
                         ? square * kCaution * std::pow(*old.sketch - *now.sketch, 2)
                         : square;
        if (old.type == now.type && old.error > 0 && now.error > 0) {
            old_squares.push_back(old.error * old.error);
            new_squares.push_back(now.error * now.error);
            rewritten |= old != now;
        }
    }
    Requantization found{.redrawn = all > 0 ? std::min(1.0, unrelated / all) : 1};
    if (rewritten && old_squares.size() > 1) {
        found.error = in_rmse(paired_growth(old_squares, new_squares, alpha),
                              std::reduce(old_squares.begin(), old_squares.end()) /
                                  static_cast<double>(old_squares.size()));
    }
    return found;
}

}  // namespace quantgate
