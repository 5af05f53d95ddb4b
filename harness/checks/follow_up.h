#pragma once

// What is run once a measurement has its results.

#include "harness/checks/measurement.h"
#include "harness/judge/verdict.h"

namespace quantgate {

/// Gives the first fault of each type and cause a reproducer, as an attachment and in the cache.
/// Known faults get one only when they are all that was selected.
void write_reproducers(Measurement& measurement, bool valgrind);

/// Gives undecided cases more chunks until they are decided, or chunks run out. `live` is the
/// measurement behind `before`, if that can be extended too.
void add_chunks_until_decided(const Run& before, Measurement* live, Measurement& after);

/// Looks into a judged case of a model.
Explanation explain(Measurement& measurement, const Run& before, const JudgedCase& judged);

}  // namespace quantgate
