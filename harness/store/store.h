#pragma once

#include <functional>

#include "base/files.h"
#include "harness/record/run.h"
#include "harness/store/packing.h"

namespace quantgate {

/// Whether the folder claims to hold a run.
bool is_run(const fs::path& folder);

/// Whether it holds any of a run's tables, as one that has lost its run.csv does.
bool has_tables(const fs::path& folder);

/// Throws unless it claims to hold a run.
void require_run(const fs::path& folder);

/// Reads a run or a baseline, and refuses one that is not whole.
Run load_run(const fs::path& folder);

/// The same for its provenance alone.
Fields load_provenance(const fs::path& folder);

/// Throws unless `save_run` may write there: the folder is new, empty or holds a run.
void check_destination(const fs::path& folder);

/// Replaces the folder's run in one step, keeping any files that are no part of it.
void save_run(const Run& run, const fs::path& folder);

/// Replaces the folder's run, or an empty one, by what `update` makes of it, which it returns. No
/// other writer comes between, and if nothing changes, nothing is written. A damaged baseline
/// comes without its damaged cases, if `source` has them all.
Run update_run(const fs::path& folder, const Run& source,
               const std::function<Run(const Run&)>& update);

/// Of its tables. Packing does not change it.
std::string digest_of_run(const fs::path& folder);

/// Moves a run's files into the pool beside it. A baseline, a shard and a link stay as they are.
void pack_run(const fs::path& folder, LinePool& pool);

/// A shard keeps what it was judged against, for the tests that need all the shards.
void attach_baseline(Run baseline, Run& shard);
std::optional<Run> load_attached_baseline(const fs::path& folder, const Run& shard);

}  // namespace quantgate
