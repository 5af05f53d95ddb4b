#pragma once

#include "harness/record/run.h"

namespace quantgate {

/// The run that the shards, by name, are the parts of. Refuses missing, repeated and unlike ones.
Run merge_shards(const std::vector<std::pair<std::string, Run>>& shards);

}  // namespace quantgate
