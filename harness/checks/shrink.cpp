#include "harness/checks/shrink.h"

#include <algorithm>
#include <chrono>

#include <fmt/format.h>

#include "base/folders.h"
#include "harness/checks/kernels.h"
#include "harness/checks/quantizers.h"
#include "harness/checks/search.h"
#include "quant/kernel_check.h"
#include "quant/quantizer_check.h"
#include "quant/reproducer.h"
#include "quant/shrink.h"

namespace quantgate {
namespace {

/// Tells whether a check, in a session of its own, ends in the wanted fault. After a while it says
/// no, which ends shrinking.
class Attempts {
  public:
    Attempts(Worker& worker, std::string cause) : worker_(worker), cause_(std::move(cause)) {}

    bool fail_alike(const std::function<std::vector<Fault>()>& check) const {
        if (cause_ == kHang || std::chrono::steady_clock::now() > deadline_) {
            return false;
        }
        worker_.end_session();
        std::vector<Fault> faults;
        try {
            faults = check();
        } catch (const BuildFailure& failure) {
            faults = {failure.fault};
        }
        worker_.end_session();
        return std::ranges::count(faults, cause_, &Fault::cause) > 0;
    }

  private:
    Worker& worker_;
    std::string cause_;
    std::chrono::steady_clock::time_point deadline_ =
        std::chrono::steady_clock::now() + std::chrono::seconds(10);
};

std::string with_weightless(const std::string& data, const char* weightless) {
    return data + read_file(resource_folder() / "quant/reproducer" / weightless);
}

}  // namespace

Reproducer perform(const ShrinkInputJob& job, Workspace& space) {
    const Attempts attempts(space.worker, job.cause);
    const QuantizerInput least = shrink(job.input, job.type, [&](const QuantizerInput& candidate) {
        return attempts.fail_alike(
            [&] { return check_quantizer(space.worker, job.type, candidate, [](auto) {}).faults; });
    });
    return {fmt::format("{} x {} values, {} of them not zero, {} importance", least.rows(),
                        least.columns,
                        std::ranges::count_if(least.values, [](float v) { return v != 0; }),
                        least.importance.empty() ? "without" : "with"),
            with_weightless(reproducer_data(job.type, least), "quantizer.c.in")};
}

Reproducer perform(const ShrinkCallJob& job, Workspace& space) {
    OperandMaker maker = operand_maker(space, job.type);
    const Attempts attempts(space.worker, job.cause);
    const auto fails = [&](const KernelSpec& candidate) {
        const KernelCall call = make_call(candidate, maker);
        return attempts.fail_alike([&] {
            return check_kernel(space.worker, call, arithmetic_of(space.target, call)).faults;
        });
    };
    const KernelCall least = make_call(shrink(job.spec, fails), maker);
    const Expectation expected =
        operation_named(job.spec.operation)
            .expect(space.worker, least, arithmetic_of(space.target, least));
    return {describe(least), with_weightless(reproducer_data(least, expected, space.target.device,
                                                             job.cause == kOverread),
                                             "kernel.c.in")};
}

std::optional<Job> shrinking_job(const Job& job, const Result& fault) {
    if (const auto quantizer = job.as<QuantizerJob>()) {
        return Job(ShrinkInputJob{quantizer->type, quantizer->input, fault.cause});
    }
    const std::optional<int64_t>& trial = fault.control.trial;
    if (const auto sweep = job.as<SweepJob>(); sweep && trial) {
        return Job(ShrinkCallJob{sweep->type, sweep->calls.at(*trial), fault.cause});
    }
    if (const auto search = job.as<SearchJob>();
        search && trial && search->of != SearchJob::Of::sessions) {
        const Type& type = search->type;
        return search->of == SearchJob::Of::quantizer
                   ? Job(ShrinkInputJob{type, searched_input(type, *trial), fault.cause})
                   : Job(ShrinkCallJob{type, searched_call(type, *trial), fault.cause});
    }
    return std::nullopt;
}

}  // namespace quantgate
