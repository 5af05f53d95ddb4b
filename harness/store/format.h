#pragma once

#include "base/files.h"
#include "harness/record/run.h"

namespace quantgate {

/// The run's CSV files by name. docs/reference/formats.md describes them.
Fields to_tables(const Run& run);

Fields provenance_from_tables(const fs::path& folder);

Run without_cases_from_tables(const fs::path& folder);

/// The run. Of its attachments it has only the names of those that it cannot do without.
Run from_tables(const fs::path& folder);

/// What can be read of a baseline that `from_tables` refuses.
struct Salvage {
    Run sound;
    std::map<std::string, std::set<std::string>> damaged;  ///< The other groups, with their ids.
};

Salvage salvage_tables(const fs::path& folder);

/// Whether a file of this name would be one of a run's tables.
bool is_table_name(const std::string& name);

}  // namespace quantgate
