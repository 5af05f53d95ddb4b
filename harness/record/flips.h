// Statistics of right and wrong answers, a letter for each task.

#pragma once

#include <string_view>

#include "harness/record/figures.h"

namespace quantgate {

constexpr char kRight = 'y';
constexpr char kWrong = 'n';

/// The accuracy with Wilson's 95% interval.
TaskScores scores_of(std::string_view answers);

struct Flips {
    double lost = 0;
    double won = 0;
    /// The chance of so lopsided a split in its direction, were flips even: McNemar's exact test.
    double p_value = 1;
};

/// The two must be of the same tasks.
Flips flips_between(std::string_view before, std::string_view after);

}  // namespace quantgate
