#pragma once

// Asks the build which of its operations take quantized data, so that one with no sweep is named.

#include "harness/run/case.h"

namespace quantgate {

struct SurveyJob {
    using Answer = Result;
    Type type;
};

/// The result's detail lists the operations that no sweep checks, and is empty if there are none.
Result perform(const SurveyJob& job, Workspace& space);

}  // namespace quantgate
