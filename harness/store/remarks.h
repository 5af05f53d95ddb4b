#pragma once

// events.csv, in a folder of runs.

#include "base/files.h"
#include "harness/record/remark.h"

namespace quantgate {

/// None if there is no such file.
Remarks load_remarks(const fs::path& runs);

/// Adds the fields that are not empty. No other writer comes between.
void add_remark(const fs::path& runs, const std::string& event, const Remark& remark);

}  // namespace quantgate
