#include "harness/checks/measurement.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "harness/checks/models/benchmarks.h"
#include "harness/checks/models/roundings.h"
#include "harness/checks/search.h"
#include "harness/record/faults.h"
#include "harness/run/result_cache.h"

namespace quantgate {
namespace {

/// Adds what the plan knows to what the job answered.
Result completed(Result result, const Case& planned) {
    if (result.status == Status::fault && causes_of(result) == std::vector{kEmulatorCrash}) {
        result = {.status = Status::skipped,
                  .cause = kEmulatorCrash,
                  .detail = "qemu itself crashed on this case's instructions"};
    }
    if (result.cause == kOtherApi) {
        result = {.status = Status::skipped, .cause = kOtherApi, .detail = result.detail};
    }
    result.id = planned.task.id;
    result.type = planned.type;
    result.kind = planned.kind;
    result.margins = planned.margins;
    if (const std::optional<Fault>& defect = planned.defect; defect && result.measured()) {
        const double ppl = result.scores().ppl.value_or(0);
        result.fail(
            {defect->cause, defect->detail + (result.status == Status::fault
                                                  ? "; " + result.cause + ": " + result.detail
                                              : ppl > 0 ? fmt::format("; PPL {:#.6g}", ppl)
                                                        : "")});
    }
    return result;
}

}  // namespace

void Measurement::require_unchanged() const {
    quantgate::require_unchanged(build_.target().build.stamps);
    for (const auto& [scope, setup] : models_) {
        setup.require_unchanged();
    }
}

int Measurement::most_workers() const {
    double most = build_.target().threads;
    for (const auto& [scope, setup] : models_) {
        most = std::min(most, setup.most_workers());
    }
    return std::max(1, static_cast<int>(most));
}

std::vector<Result> Measurement::execute(const std::vector<Case>& cases, const std::string& title,
                                         const Run& known, size_t peers, const Listener& listener) {
    // A case's share of the threads must not depend on what the cache or an earlier stage holds.
    const int workers =
        std::clamp(static_cast<int>(std::max(cases.size(), peers)), 1, most_workers());
    const ResultCache cache(build_, build_.threads_each(workers), known);

    std::vector<Result> results(cases.size());
    std::vector<Task> tasks;
    std::vector<size_t> pending;
    size_t reused = 0;
    for (size_t i = 0; i < cases.size(); ++i) {
        if (auto found = cache.find(cases[i])) {
            results[i] = std::move(found->result);
            entries_.emplace(cases[i].task.id, found->key);
            ++reused;
            continue;
        }
        ModelSetup* setup =
            models_.contains(cases[i].task.id.scope()) ? &model(cases[i].task.id) : nullptr;
        Task task = setup != nullptr ? setup->ready(cases[i], workers) : cases[i].task;
        if (const std::optional<Fault> fault = setup != nullptr ? setup->fault() : std::nullopt) {
            results[i].fail(*fault);
        } else {
            tasks.push_back(std::move(task));
            pending.push_back(i);
        }
    }
    if (reused > 0) {
        fmt::print(stderr, "{}: {} of {} cases are in the cache\n", title, reused, cases.size());
    }
    try {
        // Each is stored as it ends, so that an interrupted run loses only what was under way.
        build_.run(tasks, workers, title, [&](size_t task, const Reply& reply) {
            require_unchanged();
            const Case& planned = cases[pending[task]];
            Result& result = results[pending[task]];
            if (reply.fault) {
                result.fail(*reply.fault);
            } else {
                result = wire::decode<Result>(reply.answer);
            }
            FunctionsRun functions_run = reply.functions_run;
            if (models_.contains(planned.task.id.scope())) {
                functions_run.add(model(planned.task.id).reference_functions());
            }
            entries_.emplace(planned.task.id, cache.store(planned, result, functions_run));
            if (listener) {
                listener(completed(result, planned));
            }
        });
    } catch (const Error&) {
        require_unchanged();  // a file overwritten under a job is the likelier cause
        throw;
    }
    for (size_t i = 0; i < cases.size(); ++i) {
        results[i] = completed(std::move(results[i]), cases[i]);
    }
    return results;
}

void Measurement::measure(const Run& known, const std::optional<std::set<CaseId>>& among,
                          const Listener& listener, const std::string& title) {
    std::vector<Case> due;
    for (Case& planned : cases_) {
        const CaseId& id = planned.task.id;
        if (run_.results.contains(id) || (among && !among->contains(id))) {
            continue;
        }
        const Result* accepted = known_fault(known, id);
        if (auto search = planned.task.job.as<SearchJob>(); search && accepted != nullptr) {
            search->known_causes = causes_of(*accepted);
            planned.task.job = Job(*search);
        }
        due.push_back(planned);
    }
    record(execute(due, title, known, cases_.size(), listener), known);
}

std::set<CaseId> Measurement::reached_by_change_from(const Measurement& other) const {
    std::set<CaseId> reached;
    for (const auto& [id, result] : run_.results) {
        if (const std::string key = field_of(entries_, id);
            key.empty() || key != field_of(other.entries_, id)) {
            reached.insert(id);
        }
    }
    return reached;
}

void Measurement::repeat(const std::set<CaseId>& ids, const Run& known) {
    record(execute(cases_among(ids), "repeating faults"), known);
}

void Measurement::record(std::vector<Result> results, const Run& known) {
    std::map<CaseId, int> counts;
    for (Result& result : results) {
        mark_listed(known, result);
        if (depth_ != Depth::protocol && result.status == Status::ok && !result.chunks.empty()) {
            counts[result.id] = model(result.id).prepared().budget;
        }
        run_.results[result.id] = std::move(result);
    }
    count_flips(run_);
    extend(counts);
}

std::vector<Case> Measurement::cases_among(const std::set<CaseId>& ids) const {
    std::vector<Case> cases;
    std::ranges::copy_if(cases_, std::back_inserter(cases),
                         [&](const Case& c) { return ids.contains(c.task.id); });
    return cases;
}

void Measurement::visit(const std::set<CaseId>& ids, const std::string& title) {
    std::vector<Case> cases = cases_among(ids);
    for (Case& planned : cases) {
        planned.task.watched = false;  // another build's result would not do
    }
    execute(cases, title);
}

void Measurement::add_roundings(const CaseId& id, int count) {
    Result& result = run_.results.at(id);
    Case planned = cases_among({id}).at(0);
    RoundingJob job{planned.task.job.as<ScoreJob>().value()};
    job.scoring.range = {0, model(id).prepared().budget};
    job.scoring.settings.sequences = 1;
    model(id).extend_reference(job.scoring.range.last);
    planned.task.watched = false;
    planned.task.grids = build_.capabilities().grids_for(job.scoring.file.recipe.value().preset);
    std::vector<Case> cases;
    for (job.number = static_cast<int>(result.control.roundings.size()); job.number < count;
         ++job.number) {
        cases.emplace_back(planned).task.job = Job(job);
    }
    for (const Result& one : execute(cases, "further roundings")) {
        if (one.status != Status::ok) {
            result.fail({one.cause, one.detail + ", with the model's units in another order"});
            return;
        }
        result.control.roundings.push_back(one.control.roundings.at(0));
    }
}

void Measurement::extend(const std::map<CaseId, int>& counts) {
    std::vector<Case> cases;
    for (const Case& planned : cases_) {
        const auto wanted = counts.find(planned.task.id);
        if (wanted == counts.end()) {
            continue;
        }
        const auto have = static_cast<int>(run_.results.at(planned.task.id).chunks.size());
        if (auto job = planned.task.job.as<ScoreJob>(); job && have < wanted->second) {
            job->range = {have, wanted->second};
            cases.emplace_back(planned).task.job = Job(*job);
        }
    }
    for (const Result& more : execute(cases, "further chunks")) {
        Result& result = run_.results.at(more.id);
        if (more.status != Status::ok) {
            result.fail({more.cause, more.detail});
        } else if (more.tensors != result.tensors) {
            result.fail({kNondeterminism, "quantizing again gave other tensors"});
        } else {
            result.chunks.insert(result.chunks.end(), more.chunks.begin(), more.chunks.end());
        }
    }
}

}  // namespace quantgate
