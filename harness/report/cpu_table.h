#pragma once

#include "harness/report/tables.h"

namespace quantgate {

inline const std::string kCpuTable = "types by CPU";

/// Each type's worst outcome on each CPU. It has only its header if no other CPU was tested.
Table cpu_table(const Diff& diff);

}  // namespace quantgate
