#pragma once

#include "harness/record/run.h"

namespace quantgate {

/// The baseline with the run's cases in place of those that the run selected. The rest are kept.
/// A fault that is not known yet needs a `reason`.
Run accept(Run baseline, const Run& run, const std::string& reason);

/// The run's cases that match any of the globs.
Run narrow(Run run, const std::vector<std::string>& filters);

}  // namespace quantgate
