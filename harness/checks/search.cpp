#include "harness/checks/search.h"

#include <algorithm>
#include <chrono>

#include <fmt/format.h>

#include "harness/checks/kernels.h"
#include "quant/kernel_sweeps.h"
#include "quant/quantizer_check.h"

namespace quantgate {
namespace {

std::vector<Fault> try_kernel(const Type& type, int64_t trial, const Target& target,
                              KernelTrials& kernels) {
    const auto spec = fit_call(target, searched_call(type, trial), type);
    return spec ? kernels.run(*spec) : std::vector<Fault>();
}

std::vector<Fault> try_quantizer(const Type& type, int64_t trial, Worker& worker) try {
    return check_quantizer(worker, type, searched_input(type, trial),
                           [&](std::string_view stage) { worker.step(stage); })
        .faults;
} catch (const BuildFailure& failure) {
    worker.end_session();
    return {failure.fault};
}

}  // namespace

QuantizerInput searched_input(const Type& type, int64_t trial) {
    Random random(trial, type.name);
    return fit_to_blocks(random_input(random, type.block, type.needs_importance), type.block,
                         type.interleave);
}

KernelSpec searched_call(const Type& type, int64_t trial) {
    Random random(trial, type.name);
    return random_spec(random, type);
}

Result perform(const SearchJob& job, Workspace& space) {
    const auto deadline =
        std::chrono::steady_clock::now() + std::chrono::duration<double>(job.spec.seconds);
    KernelTrials kernels(space, job.type);
    Result result;
    int64_t count = 0;
    do {
        const int64_t trial = job.spec.seed + count++;
        for (const Fault& fault :
             job.of == SearchJob::Of::kernels ? try_kernel(job.type, trial, space.target, kernels)
             : job.of == SearchJob::Of::sessions ? try_session(job.servings, trial, space)
                                                 : try_quantizer(job.type, trial, space.worker)) {
            const bool known = std::ranges::count(job.known_causes, fault.cause) > 0;
            if (!known || result.status == Status::ok) {
                result.fail(fault);
                result.control.trial = trial;
            }
            if (!known) {
                return result;
            }
        }
    } while ((count < job.spec.least_trials || std::chrono::steady_clock::now() < deadline) &&
             space.worker.connection().alive());
    result.edit<Counts>().trials = static_cast<double>(count);
    return result;
}

Plan plan_search(const Planning& planning) {
    std::vector<std::pair<CaseId, SearchJob>> jobs;
    const std::vector<Serving> all = servings(planning.build, planning.target);
    for (const Type& type : planning.build.types) {
        for (const auto& [name, of] : {std::pair{"kernels", SearchJob::Of::kernels},
                                       {"quantizer", SearchJob::Of::quantizer}}) {
            const CaseId id(Family::search, type.name, name);
            if ((type.id != kF32 || of == SearchJob::Of::kernels) &&
                planning.selects(id, type.name)) {
                jobs.push_back({id, {type, of}});
            }
        }
        SearchJob job{.type = type, .of = SearchJob::Of::sessions, .servings = all};
        std::erase_if(job.servings,
                      [&](const Serving& serving) { return serving.key_type != type.name; });
        if (const CaseId id(Family::search, type.name, "sessions");
            !job.servings.empty() && planning.selects(id, type.name)) {
            jobs.emplace_back(id, job);
        }
    }
    SearchSpec spec = planning.suite.search;  // the cases share its time
    spec.seconds *= std::min(1.0, planning.workers / static_cast<double>(jobs.size()));
    Plan plan{.protocol = {{"device", planning.target.device}},
              .provenance = {{"seed", std::to_string(spec.seed)}}};
    for (auto& [id, job] : jobs) {
        job.spec = spec;
        plan.cases.push_back(
            block_case(id, Kind::search, job.type, job, spec.seconds + 0.01 * spec.least_trials));
        plan.cases.back().task.repeatable = spec.seconds == 0 && spec.least_trials > 1;
    }
    return plan;
}

}  // namespace quantgate
