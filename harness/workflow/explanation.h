#pragma once

#include "harness/checks/measurement.h"
#include "harness/judge/evidence.h"

namespace quantgate {

/// Adds the explanation of that case, if it is one of a model. The id may be empty.
Evidence with_explanation(Evidence evidence, const std::string& id, const Run& before,
                          Measurement& after);

}  // namespace quantgate
