#pragma once

#include "harness/run/options.h"
#include "harness/run/run.h"

namespace quantgate {

/// The options' selection, as yet without scopes. `names` are all that --types may mean.
Selection select(const Options& options, const std::vector<std::string>& names);

}  // namespace quantgate
