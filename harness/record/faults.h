#pragma once

// Which faults a baseline accepts.

#include "harness/record/run.h"

namespace quantgate {

/// The reason for a fault that nobody has accepted, and that the change did not bring.
inline const std::string kInherited = "the side before has it too";

/// Whether two runs' builds had the same instruction sets, and so the same kernels to offer.
bool same_kernels(const Run& before, const Run& after);

/// The first fault of `result` that `known` does not have: one of another cause, or in another
/// call.
std::optional<CallFault> fault_beyond(const Result& known, const Result& result);

/// The baseline's result of that case, if it is a fault with a reason.
const Result* known_fault(const Run& baseline, const CaseId& id);

/// Whether the baseline accepts every fault of this result.
bool accepts(const Run& baseline, const Result& result);

/// The faults that either accepts, in the calls of both. A case that `own` has as sound has none.
Run known_to_either(const Run& own, Run shipped);

/// Every cause that the result has.
std::vector<std::string> causes_of(const Result& result);

}  // namespace quantgate
