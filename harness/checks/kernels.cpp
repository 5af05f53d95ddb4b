#include "harness/checks/kernels.h"

#include <fmt/format.h>

#include "quant/kernel_check.h"
#include "quant/kernel_sweeps.h"

namespace quantgate {

Arithmetic arithmetic_of(const Target& target) {
    return target.on_cpu() ? Arithmetic::single : Arithmetic::half;
}

std::optional<Fault> KernelTrials::check(const KernelSpec& spec) try {
    space_.worker.step("making the operands");
    const KernelCall call = make_call(spec, maker_);
    space_.worker.step("computing with " + describe(call));
    const KernelFigures figures = check_kernel(space_.worker, call, arithmetic_of(space_.target));
    if (figures.fault) {
        return Fault{figures.fault->cause,
                     fmt::format("{}, for {}", figures.fault->detail, describe(call))};
    }
    calls_ += figures.supported ? 1 : 0;
    hash_.add(figures.result);
    tolerance_used_ = std::max(tolerance_used_, figures.tolerance_used);
    return std::nullopt;
} catch (const BuildFailure& failure) {
    return failure.fault;
}

bool KernelTrials::run(int64_t trial, const KernelSpec& spec) {
    const std::optional<Fault> fault = check(spec);
    if (fault) {
        result_.fail(*fault);
        result_.control.trial = trial;
    }
    return !fault;
}

Result KernelTrials::finish() {
    if (result_.status == Status::ok) {
        result_.figures = {{"calls", calls_}, {"tolerance_used", tolerance_used_}};
        result_.hashes["output"] = hash_.finish();
    }
    return result_;
}

Result perform(const SweepJob& job, Workspace& space) {
    KernelTrials trials(space, job.type);
    for (int64_t i = 0; i < std::ssize(job.calls) && trials.run(i, job.calls[i]); ++i) {
    }
    if (!trials.ran_nothing()) {
        return trials.finish();
    }
    // Repacking depends on the CPU, but an operation that a device once had must not vanish.
    return job.calls.front().repack
               ? Result{.status = Status::skipped, .detail = "the device does not repack this type"}
               : Result{.status = Status::absent,
                        .detail = "the device does not support the operation"};
}

Plan plan_kernels(const std::vector<Type>& types, const Selection& selection,
                  const std::string& device) {
    Plan plan{.protocol = {{"device", device}}};
    for (const Type& type : types) {
        for (const auto& [name, calls] : kernel_sweeps(type)) {
            if (const std::string id = fmt::format("kernels/{}/{}", type.name, name);
                selection.covers(id, type.name)) {
                plan.cases.push_back(block_case(id, Kind::kernel, type, SweepJob{type, calls},
                                                0.003 * static_cast<double>(calls.size())));
            }
        }
    }
    return plan;
}

}  // namespace quantgate
