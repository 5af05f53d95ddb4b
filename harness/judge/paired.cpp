#include "harness/judge/paired.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include <boost/math/distributions/normal.hpp>
#include <boost/math/distributions/students_t.hpp>

namespace quantgate {

double mean(std::span<const double> values) {
    return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

namespace {

/// The change of the mean, with the error left once `after` is predicted as `slope * before`.
Change paired(std::span<const double> before, std::span<const double> after, double slope,
              double alpha) {
    const double estimate = mean(after) - mean(before);
    const auto n = static_cast<double>(before.size());
    if (n < 2) {
        constexpr double kUnknown = std::numeric_limits<double>::infinity();
        return {estimate, kUnknown, -kUnknown, kUnknown, kUnknown};
    }
    const double centre = mean(after) - slope * mean(before);
    double squares = 0;
    for (size_t i = 0; i < before.size(); ++i) {
        squares += std::pow(after[i] - slope * before[i] - centre, 2);
    }
    const double error = std::sqrt(squares / (n - 1) / n);
    const boost::math::students_t t(n - 1);
    const double reach = error * quantile(complement(t, alpha));
    return {estimate, error, estimate - reach, estimate + reach, reach + error * quantile(t, 0.95)};
}

}  // namespace

Change paired_difference(std::span<const double> before, std::span<const double> after,
                         double alpha) {
    return paired(before, after, 1, alpha);
}

Change paired_growth(std::span<const double> before, std::span<const double> after, double alpha) {
    return paired(before, after, mean(before) > 0 ? mean(after) / mean(before) : 1, alpha);
}

Change trimmed_mean(std::vector<double> values, double alpha) {
    std::ranges::sort(values);
    const size_t cut = values.size() / 5;
    const std::span<const double> middle = std::span(values).subspan(cut, values.size() - 2 * cut);
    const double estimate = mean(middle);
    for (double& value : values) {
        value = std::clamp(value, middle.front(), middle.back());
    }
    const double centre = mean(values);
    double squares = 0;
    for (const double value : values) {
        squares += std::pow(value - centre, 2);
    }
    const auto kept = static_cast<double>(middle.size());
    const double error = std::sqrt(squares / kept / (kept - 1));
    const double reach = error * quantile(complement(boost::math::students_t(kept - 1), alpha));
    return {estimate, error, estimate - reach, estimate + reach};
}

Change within(Change change, double least, double most) {
    change.low = std::min(std::max(change.low, least), change.estimate);
    change.high = std::max(std::min(change.high, most), change.estimate);
    return change;
}

Change widened(const Change& change, double deviation, double alpha) {
    if (deviation == 0) {
        return change;
    }
    const boost::math::normal normal;
    const double z = quantile(complement(normal, alpha));
    const double reach = std::hypot(change.high - change.estimate, z * deviation);
    return {change.estimate, std::hypot(change.error, deviation), change.estimate - reach,
            change.estimate + reach,
            std::hypot(change.detectable, (z + quantile(normal, 0.95)) * deviation)};
}

}  // namespace quantgate
