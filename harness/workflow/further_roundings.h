#pragma once

#include "harness/checks/measurement.h"

namespace quantgate {

/// Where weights moved, has both sides round a model anew until the change in KLD is known to 2%,
/// or the budget is spent. It takes one case for each cause, and the few largest causes.
void add_roundings_until_resolved(Measurement& before, Measurement& after, bool full);

}  // namespace quantgate
