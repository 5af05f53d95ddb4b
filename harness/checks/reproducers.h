#pragma once

#include "harness/checks/measurement.h"

namespace quantgate {

/// Gives the first fault of each type and cause a reproducer, as an attachment and in the cache.
/// Known faults get one only when they are all that was selected.
void write_reproducers(Measurement& measurement, bool valgrind);

}  // namespace quantgate
