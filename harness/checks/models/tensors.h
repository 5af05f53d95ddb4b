#pragma once

#include "harness/checks/models/model_file.h"

namespace quantgate {

/// The cause of a fault in a file that is further from its source than its types explain.
inline const std::string kDamagedWeights = "damaged weights";

/// A result with the file's size, and each tensor's type, hash and, if the source holds the
/// unquantized weights, error. It warns where fallbacks left little of the type that `preset` is
/// named for.
Result measure_tensors(const OpenModel& file, const std::string& preset, bool has_source,
                       Workspace& space);

}  // namespace quantgate
