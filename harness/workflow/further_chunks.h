#pragma once

#include "harness/checks/measurement.h"

namespace quantgate {

/// Gives undecided cases more chunks until they are decided, or chunks run out. `live` is the
/// measurement behind `before`, if that can be extended too.
void add_chunks_until_decided(const Run& before, Measurement* live, Measurement& after);

}  // namespace quantgate
