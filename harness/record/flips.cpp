#include "harness/record/flips.h"

#include <algorithm>
#include <boost/math/distributions/binomial.hpp>
#include <cmath>

namespace quantgate {

TaskScores scores_of(std::string_view answers) {
    constexpr double kZ = 1.959963984540054;
    const auto n = static_cast<double>(answers.size());
    const double p = static_cast<double>(std::ranges::count(answers, kRight)) / n;
    const double centre = (p + kZ * kZ / (2 * n)) / (1 + kZ * kZ / n);
    const double reach =
        kZ * std::sqrt(p * (1 - p) / n + kZ * kZ / (4 * n * n)) / (1 + kZ * kZ / n);
    return {n, p, std::max(0.0, centre - reach), std::min(1.0, centre + reach)};
}

Flips flips_between(std::string_view before, std::string_view after) {
    Flips flips;
    for (size_t i = 0; i < before.size(); ++i) {
        (after[i] == kRight ? flips.won : flips.lost) += before[i] != after[i] ? 1 : 0;
    }
    flips.p_value =
        cdf(boost::math::binomial(flips.lost + flips.won, 0.5), std::min(flips.lost, flips.won));
    return flips;
}

}  // namespace quantgate
