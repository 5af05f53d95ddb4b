#pragma once

#include "harness/config/mix.h"
#include "harness/config/options.h"
#include "harness/record/run.h"

namespace quantgate {

/// The options' selection, as yet without scopes. `names` are all that --types may mean.
Selection select(const SelectionOptions& options, const std::vector<std::string>& names);

/// Adds the mixes that start from a selected preset, or give some tensor a selected type.
void select_mixes(const std::vector<Mix>& mixes, Selection& selection);

/// Throws if a word of --types, or a filter, selects none of these ids with their types. Groups and
/// shards do not count: they are parts of a selection.
void require_each_selects(const SelectionOptions& options, const std::vector<std::string>& names,
                          const Fields& cases);

/// Those of the filters that name timings.
std::vector<std::string> speed_filters(const SelectionOptions& options);

}  // namespace quantgate
