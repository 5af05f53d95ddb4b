#pragma once

// Which faults a baseline accepts.

#include "harness/record/run.h"

namespace quantgate {

/// Whether two runs' builds had the same instruction sets, and so the same kernels to offer.
bool same_kernels(const Run& before, const Run& after);

/// The first fault of `result` that `known` does not have. Other kernels may show one fault in
/// other calls, so calls count only `by_call`; causes always do.
std::optional<CallFault> fault_beyond(const Result& known, const Result& result, bool by_call);

/// The baseline's result of that case, if it is a fault with a reason.
const Result* known_fault(const Run& baseline, const std::string& id);

/// Whether the baseline accepts every fault of this result of `run`.
bool accepts(const Run& baseline, const Run& run, const Result& result);

/// Every cause that the result has.
std::vector<std::string> causes_of(const Result& result);

}  // namespace quantgate
