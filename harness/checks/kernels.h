#pragma once

// The kernels suite.

#include "harness/checks/families.h"
#include "quant/operations/operation.h"

namespace quantgate {

struct SweepJob {
    using Answer = Result;
    Type type;
    std::vector<KernelSpec> calls;
    std::vector<int64_t> left_out;  ///< By their numbers, which the others keep.
};

Result perform(const SweepJob& job, Workspace& space);

OperandMaker operand_maker(Workspace& space, const Type& type);

/// The nearest call that the target can be asked, if there is one.
std::optional<KernelSpec> fit_call(const Target& target, const KernelSpec& spec, const Type& type);

Arithmetic arithmetic_of(const Target& target, const KernelCall& call);

/// Checks calls one after another, and sums them up.
class KernelTrials {
  public:
    KernelTrials(Workspace& space, const Type& type)
        : space_(space), maker_(operand_maker(space, type)) {}

    /// Returns the call's faults. After a crash, the next call has a fresh session.
    std::vector<Fault> run(const KernelSpec& spec);

    /// Of the sound calls.
    [[nodiscard]] Result summary() const;

  private:
    Workspace& space_;
    OperandMaker maker_;
    Sha256 hash_;
    double calls_ = 0;
    double overflows_ = 0;
    double tolerance_used_ = 0;
};

}  // namespace quantgate
