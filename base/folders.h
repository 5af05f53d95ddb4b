#pragma once

#include "base/files.h"

namespace quantgate {

/// Where the worker's source, the suites, the reference models and the shipped baselines lie.
fs::path resource_folder();

/// $QUANTGATE_CACHE, or quantgate's folder in the XDG cache.
fs::path cache_folder();

/// $QUANTGATE_DATA, or quantgate's XDG data folder. The scripts install builds and models there.
fs::path data_folder();

/// Whether the file is one of the embedded models' own.
bool is_shipped(const fs::path& path);

/// Whether the path lies in the data folder, and no script has put it there yet.
bool is_missing_data(const fs::path& path);

}  // namespace quantgate
