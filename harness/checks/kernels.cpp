#include "harness/checks/kernels.h"

#include <algorithm>

#include <fmt/format.h>

#include "base/machine.h"
#include "harness/checks/activations.h"
#include "harness/checks/survey.h"
#include "quant/emulation.h"
#include "quant/gpu.h"
#include "quant/ik_llama.h"
#include "quant/kernel_check.h"
#include "quant/kernel_sweeps.h"

namespace quantgate {

namespace {

/// KleidiAI does so when it repacks these types.
bool requantizes_rows(const Target& target, const Type& type) {
    return target.has_kleidiai && target.on_cpu() && (type.name == "q8_0" || type.name == "q6_K");
}

Case sweep_case(const CaseId& id, const Type& type, const std::vector<KernelSpec>& calls,
                const Target& target, bool full) {
    SweepJob job{type, {}};
    for (const KernelSpec& call : calls) {
        if (const auto fitted = fit_call(target, call, type)) {
            job.calls.push_back(*fitted);
        }
    }
    if (job.calls.empty()) {
        return block_case(
            id, Kind::kernel, type,
            SkipJob{target.build.is_ik_llama ? "ik_llama.cpp's models make no such call"
                                             : "CUDA has no kernel for these calls"},
            0);
    }
    if (!full && target.emulated()) {
        job.left_out = beyond_emulation(job.calls, type, target.lavapipe ? 10 : 1);
    }
    Case planned =
        block_case(id, Kind::kernel, type, job, 0.003 * static_cast<double>(calls.size()));
    planned.task.sets_up_grids = true;
    return planned;
}

}  // namespace

/// A change to a kernel leaves the pools as they were, and so needs none of the slow grids.
OperandMaker operand_maker(Workspace& space, const Type& type) {
    const auto keep = [&space](const PoolSpec& spec, const std::function<Pool()>& make) {
        const Subject subject{Subject::Code::quantizing, cache_key("pool", spec),
                              /*by_llama=*/false};
        if (const auto kept = space.reuse().get(subject, space.inherited)) {
            return Pool(kept->begin(), kept->end());
        }
        if (spec.operands != Operands::exact) {
            space.worker.prepare(spec.type, space.threads);
        }
        Pool pool = make();
        space.worker.end_session();  // the calls find the heap as they would have with a kept pool
        space.reuse().put(subject, as_chars(pool), space.functions_run());
        return pool;
    };
    return {space.worker, type, keep};
}

std::optional<KernelSpec> fit_call(const Target& target, const KernelSpec& spec, const Type& type) {
    if (target.build.is_ik_llama) {
        return ik_llama::fit(spec, type);
    }
    return gpu::is_cuda(target.device) ? gpu::fit_cuda(spec, type) : spec;
}

Arithmetic arithmetic_of(const Target& target, const KernelCall& call) {
    if (target.build.is_ik_llama) {
        return ik_llama::arithmetic_for(call.spec);
    }
    if (call.spec.repack && call.spec.operation == "matmul" &&
        requantizes_rows(target, call.operands[0].type)) {
        return Arithmetic::by_rows;
    }
    if (target.has_fp4_cores && operation_named(call.spec.operation).sums &&
        call.operands[0].type.name.ends_with("fp4")) {
        return Arithmetic::four_bit;
    }
    // The first two operands of such an operation are the factors of its first product.
    const bool sums_f16 = operation_named(call.spec.operation).sums &&
                          (call.operands[0].type.id == kF16 || call.operands[1].type.id == kF16);
    return !target.on_cpu() || (target.sums_f16_in_half && sums_f16) ? Arithmetic::half
                                                                     : Arithmetic::single;
}

std::vector<Fault> KernelTrials::run(const KernelSpec& spec) try {
    space_.worker.step("making the operands");
    const KernelCall call = make_call(spec, maker_);
    space_.worker.step("computing with " + describe(call));
    const Arithmetic arithmetic = arithmetic_of(space_.target, call);
    KernelFigures figures = check_kernel(space_.worker, call, arithmetic);
    // These pass the range of half precision. Which kernels use it depends on the device, so that
    // is held against the baseline.
    if ((arithmetic == Arithmetic::half || arithmetic == Arithmetic::four_bit) &&
        spec.operands == Operands::large &&
        std::erase_if(figures.faults, [](const Fault& f) { return f.cause == kNonFinite; }) > 0) {
        ++overflows_;
    }
    for (Fault& fault : figures.faults) {
        fault.detail += ", for " + describe(call);
    }
    calls_ += figures.supported ? 1 : 0;
    hash_.add(figures.result);
    tolerance_used_ = std::max(tolerance_used_, figures.tolerance_used);
    return figures.faults;
} catch (const BuildFailure& failure) {
    space_.worker.end_session();
    return {failure.fault};
}

Result KernelTrials::summary() const {
    return {.figures = SweepCounts{.calls = calls_,
                                   .overflows = overflows_ > 0 ? Figure(overflows_) : Figure(),
                                   .tolerance_used = tolerance_used_},
            .hashes = {{"output", hash_.finish()}}};
}

Result perform(const SweepJob& job, Workspace& space) {
    keep_freed_memory();
    KernelTrials trials(space, job.type);
    Result faulty;
    for (int64_t i = 0; i < std::ssize(job.calls); ++i) {
        if (std::ranges::count(job.left_out, i) > 0) {
            continue;
        }
        for (const Fault& fault : trials.run(job.calls[i])) {
            faulty.add_fault(i, fault);
            faulty.control.trial = faulty.faults.front().call;
        }
        // Which calls lose a race, and how, differs from run to run.
        if (const auto race = std::ranges::find(faulty.faults, kNondeterminism, &CallFault::cause);
            race != faulty.faults.end() && !space.target.on_cpu()) {
            Result racy;
            racy.add_fault(kAnyCall, {race->cause, race->detail});
            racy.control.trial = i;
            return racy;
        }
        // Each further hang would cost the whole time limit.
        if (i + 1 < std::ssize(job.calls) &&
            (!space.worker.connection().alive() ||
             std::ranges::count(faulty.faults, kHang, &CallFault::cause) > 0)) {
            faulty.warning = fmt::format("the sweep's calls after call {} were not run", i);
            break;
        }
    }
    if (faulty.status == Status::fault) {
        return faulty;
    }
    if (Result sound = trials.summary(); sound.as<SweepCounts>().calls > 0) {
        if (!job.left_out.empty()) {
            sound.edit<SweepCounts>().calls_left_out = static_cast<double>(job.left_out.size());
        }
        return sound;
    }
    // Repacking depends on the CPU, but an operation that a device once had must not vanish.
    return job.calls.front().repack
               ? Result{.status = Status::skipped, .detail = "the device does not repack this type"}
               : Result{.status = Status::absent,
                        .detail = "the device does not support the operation"};
}

Plan plan_kernels(const Planning& planning) {
    const Target& target = planning.target;
    Plan plan{.protocol = {{"device", target.device}}};
    const std::string header = read_file(target.build.header("ggml.h"));
    for (const Type& type : planning.build.types) {
        if (const CaseId id(Family::kernels, type.name, "operations");
            type.id == kQ80 && planning.selects(id, type.name)) {
            // Its trials are malformed on purpose, which a GPU's driver may not survive.
            plan.cases.push_back(
                target.device != "cpu"
                    ? block_case(id, Kind::survey, type,
                                 SkipJob{"only the CPU is asked for its operations"}, 0)
                    : block_case(id, Kind::survey, type, SurveyJob{type}, 1));
        }
        // ik_llama.cpp has formats of its own for them.
        if (const CaseId id(Family::kernels, type.name, "activations/rounding");
            shows_activations(type, target.on_cpu()) && !target.build.is_ik_llama &&
            planning.selects(id, type.name)) {
            plan.cases.push_back(block_case(id, Kind::kernel, type, ActivationsJob{type}, 0.05));
        }
        auto sweeps = kernel_sweeps(type, header, !target.on_cpu());
        if (!target.on_cpu()) {
            gpu::add_sparse_sweeps(sweeps, "sparse");
            if (gpu::is_cuda(target.device) && type.id == kQ80) {
                sweeps["experts/ragged"] = gpu::ragged_experts();
            }
        } else if (target.sums_f16_in_half && type.id == kF16) {
            gpu::add_sparse_sweeps(sweeps, "exact");  // so that every CPU has the same cases
        } else if (requantizes_rows(target, type)) {
            gpu::add_sparse_sweeps(sweeps, "exact", true);
        }
        for (const auto& [name, calls] : sweeps) {
            if (const CaseId id(Family::kernels, type.name, name);
                planning.selects(id, type.name)) {
                plan.cases.push_back(sweep_case(id, type, calls, target, planning.full));
            }
        }
    }
    return plan;
}

}  // namespace quantgate
