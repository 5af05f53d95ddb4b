#pragma once

#include "harness/diff/diff.h"
#include "harness/explain/explanation.h"
#include "harness/run/model_tools.h"

namespace quantgate {

/// Looks into a judged case of the subject, in a worker. `retokenized` says that the baseline has
/// other tokens for the same text.
Explanation explain(const Target& target, const Offer& offer, const Subject& subject,
                    const JudgedCase& judged, bool retokenized);

}  // namespace quantgate
