#pragma once

// The kernels suite.

#include "harness/checks/case.h"
#include "quant/operations/operation.h"

namespace quantgate {

struct SweepJob {
    using Answer = Result;
    Type type;
    std::vector<KernelSpec> calls;
};

Result perform(const SweepJob& job, Workspace& space);

Plan plan_kernels(const std::vector<Type>& types, const Selection& selection,
                  const std::string& device);

Arithmetic arithmetic_of(const Target& target);

/// Checks calls one after another, and sums them up.
class KernelTrials {
  public:
    KernelTrials(Workspace& space, const Type& type) : space_(space), maker_(space.worker, type) {}

    /// Returns false at a fault.
    bool run(int64_t trial, const KernelSpec& spec);

    Result finish();

    [[nodiscard]] bool ran_nothing() const { return calls_ == 0 && result_.status == Status::ok; }

  private:
    std::optional<Fault> check(const KernelSpec& spec);

    Workspace& space_;
    OperandMaker maker_;
    Result result_;
    Sha256 hash_;
    double calls_ = 0;
    double tolerance_used_ = 0;
};

}  // namespace quantgate
