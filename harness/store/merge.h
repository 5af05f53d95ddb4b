#pragma once

#include "harness/record/run.h"

namespace quantgate {

/// The run that the shards, by name, are the parts of. Refuses missing, repeated and unlike ones.
Run merge_shards(const std::vector<std::pair<std::string, Run>>& shards);

/// Joins the parts of a baseline that the shards were judged against, if they were.
std::optional<Run> merge_baselines(const std::vector<std::optional<Run>>& parts);

}  // namespace quantgate
