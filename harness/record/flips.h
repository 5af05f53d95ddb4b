// Statistics of right and wrong answers, a letter for each task.

#pragma once

#include <string_view>

namespace quantgate {

constexpr char kRight = 'y';
constexpr char kWrong = 'n';

/// With Wilson's 95% interval.
struct Accuracy {
    double estimate = 0;
    double low = 0;
    double high = 0;
};

Accuracy accuracy_of(std::string_view answers);

struct Flips {
    double lost = 0;
    double won = 0;
    /// The chance of so lopsided a split in its direction, were flips even: McNemar's exact test.
    double p_value = 1;
};

/// The two must be of the same tasks.
Flips flips_between(std::string_view before, std::string_view after);

}  // namespace quantgate
