#pragma once

#include "harness/judge/evidence.h"

namespace quantgate {

/// Gives every case of either run that the options cover its outcome, sorted by id.
std::vector<JudgedCase> judge_cases(const Run* before, const Run& after,
                                    const DiffOptions& options);

/// Stands for a baseline's result in a stored verdict.
std::string digest_of(const std::optional<Result>& old);

}  // namespace quantgate
