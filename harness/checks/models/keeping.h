#pragma once

// --keep-files

#include "harness/checks/measurement.h"

namespace quantgate {

/// Throws if one of the files is in the folder already, or the measurement makes none.
void require_room_for_files(Measurement& measurement, const fs::path& folder);

/// Puts each quantized file that was scored without a fault there.
void keep_files(Measurement& measurement, const fs::path& folder);

}  // namespace quantgate
