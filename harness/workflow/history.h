#pragma once

#include "harness/judge/history.h"
#include "harness/workflow/request.h"

namespace quantgate {

/// Judges every run in the folder, oldest first. The cache has those that were judged before.
History read_history(const fs::path& folder, const CacheOptions& options);

/// Overwrites only files that have the mark.
void write_site(const fs::path& folder, const Fields& files, const std::string& mark);

/// The history, with what --since, --repo and --pack ask for.
History history_command(const Request& request);

}  // namespace quantgate
