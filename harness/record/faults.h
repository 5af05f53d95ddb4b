#pragma once

// Which faults are known. Nothing else decides that.

#include "harness/record/run.h"

namespace quantgate {

/// The reason for a fault that nobody has accepted, and that the change did not bring.
inline const std::string kInherited = "the side before has it too";

/// Whether two runs' builds had the same instruction sets, and so the same kernels to offer.
bool same_kernels(const Run& before, const Run& after);

/// Whether that search of the run got through the trial without a fault.
bool passed_trial(const Run& run, const Result& search, int64_t trial);

/// Every cause that the result has.
std::vector<std::string> causes_of(const Result& result);

struct Standing {
    std::string reason;  ///< Why the fault is known; empty if it is new.
    /// If it is new in a case that had a fault before: its first other cause, or other call.
    std::optional<CallFault> beyond;
};

/// A fault is known if the side before has it, in those calls. Where that side cannot tell, as it
/// lacks the case or had other kernels, the reason that the result carries holds.
Standing standing_of(const Result* before, const Result& result, bool same_kernels);

/// The baseline's result of that case, if it is a fault with a reason.
const Result* known_fault(const Run& baseline, const CaseId& id);

/// Whether the baseline accepts every fault of this result.
bool accepts(const Run& baseline, const Result& result);

/// Gives a fault the reason for which the list accepts it, or else puts forward its new part.
void mark_listed(const Run& list, Result& result);

/// Gives kInherited to the faults without a reason that the side before has too. With `same_build`,
/// so it does to those of the cases which that side lacks.
void mark_inherited(const Run& before, Run& after, bool same_build = false);

/// Where a fault of `own` is accepted in any call, the list's calls take the place of that.
void narrow_calls(const Run& list, Run& own);

/// The faults that either accepts, in the calls of both. A case that `own` has as sound has none.
Run known_to_either(Run own, Run shipped);

}  // namespace quantgate
