#pragma once

#include <span>

namespace quantgate {

/// A paired change with its uncertainty. Each value of the inputs is one chunk's mean, so errors
/// are clustered by chunk.
struct Change {
    double estimate = 0;
    double error = 0;  ///< The standard error; infinite for a single chunk.
    double low =
        0;  ///< The interval that misses the true change on each side with the given alpha.
    double high = 0;
    /// The smallest true change that would come out significant 95 times in 100.
    double detectable = 0;
};

double mean(std::span<const double> values);

/// The mean of `after - before`.
Change paired_difference(std::span<const double> before, std::span<const double> after,
                         double alpha);

/// The same mean, for values whose change is likely to be in proportion to them, as KLD's is. The
/// error is that of the ratio of the sums, so a uniform rise is certain however unequal the chunks.
Change paired_growth(std::span<const double> before, std::span<const double> after, double alpha);

/// The mean of the middle three fifths, with Yuen's error, for values of which a few are far off.
Change trimmed_mean(std::vector<double> values, double alpha);

/// With its interval kept to the changes that are possible.
Change within(Change change, double least, double most);

/// With a further, independent cause of noise that has this standard deviation.
Change widened(const Change& change, double deviation, double alpha);

}  // namespace quantgate
