#pragma once

#include "harness/config/options.h"
#include "harness/record/run.h"

namespace quantgate {

/// The options' selection, as yet without scopes. `names` are all that --types may mean.
Selection select(const SelectionOptions& options, const std::vector<std::string>& names);

}  // namespace quantgate
