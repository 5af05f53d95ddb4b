#include "harness/checks/search.h"

#include <chrono>

#include <fmt/format.h>

#include "harness/checks/kernels.h"
#include "harness/checks/quantizers.h"
#include "quant/kernel_sweeps.h"

namespace quantgate {

QuantizerInput searched_input(const Type& type, int64_t trial) {
    Random random(trial, type.name);
    return random_input(random, type.block, type.needs_importance);
}

KernelSpec searched_call(const Type& type, int64_t trial) {
    Random random(trial, type.name);
    return random_spec(random, type);
}

Result perform(const SearchJob& job, Workspace& space) {
    const auto deadline =
        std::chrono::steady_clock::now() + std::chrono::duration<double>(job.spec.seconds);
    KernelTrials kernels(space, job.type);
    int64_t count = 0;
    do {
        const int64_t trial = job.spec.seed + count++;
        Result result;
        try {
            if (job.of == SearchJob::Of::quantizer) {
                result = perform(QuantizerJob{job.type, searched_input(job.type, trial)}, space);
            } else if (!kernels.run(trial, searched_call(job.type, trial))) {
                result = kernels.finish();
            }
        } catch (const BuildFailure& failure) {
            result.fail(failure.fault);
        }
        if (result.status == Status::fault) {
            result.control.trial = trial;
            return result;
        }
    } while (std::chrono::steady_clock::now() < deadline);
    return {.figures = {{"trials", static_cast<double>(count)}}};
}

Plan plan_search(const std::vector<Type>& types, const Selection& selection,
                 const std::string& device, SearchSpec spec, int workers) {
    std::vector<std::pair<std::string, SearchJob>> jobs;
    for (const Type& type : types) {
        for (const auto& [name, of] : {std::pair{"kernels", SearchJob::Of::kernels},
                                       {"quantizer", SearchJob::Of::quantizer}}) {
            const std::string id = fmt::format("search/{}/{}", type.name, name);
            if ((type.id != kF32 || of == SearchJob::Of::kernels) &&
                selection.covers(id, type.name)) {
                jobs.push_back({id, {type, of}});
            }
        }
    }
    spec.seconds *= std::min(1.0, workers / static_cast<double>(jobs.size()));
    Plan plan{.protocol = {{"device", device}}};
    for (auto& [id, job] : jobs) {
        job.spec = spec;
        plan.cases.push_back(block_case(id, Kind::search, job.type, job, spec.seconds + 0.01));
    }
    return plan;
}

}  // namespace quantgate
