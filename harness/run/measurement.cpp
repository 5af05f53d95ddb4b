#include "harness/run/measurement.h"

#include <algorithm>

#include "base/error.h"
#include "base/folders.h"
#include "harness/checks/kernels.h"
#include "harness/checks/models/benchmarks.h"
#include "harness/checks/quantizers.h"
#include "harness/checks/search.h"
#include "harness/config/selection.h"
#include "harness/run/result_cache.h"

namespace quantgate {
namespace {

void add_selectable_names(const Suite& suite, const std::vector<ModelInputs>& models,
                          const Run* baseline, std::vector<std::string>& names) {
    names.insert(names.end(), {kReference, "tokenizer"});
    std::ranges::transform(suite.mixes, std::back_inserter(names), &Mix::name);
    for (const ModelInputs& model : models) {
        for (const auto& [name, upload] : model.files.uploads) {
            names.push_back(upload.type);
        }
    }
    const Run none;
    for (const auto& [id, result] : (baseline != nullptr ? *baseline : none).results) {
        names.push_back(result.type);
    }
}

Result result_of(const std::string& id, const Reply& reply) {
    Result result = reply.fault ? Result() : wire::decode<Result>(reply.answer);
    if (reply.fault) {
        result.fail(*reply.fault);
    }
    // A full disk is no fault of the build's.
    for (const char* sign : {"iostream error", "No space left"}) {
        if (result.status == Status::fault && result.detail.find(sign) != std::string::npos) {
            throw Error("{} could not write to {}; is the disk full?", id, cache_folder().string());
        }
    }
    return result;
}

}  // namespace

Measurement::Measurement(const TestedBuild& build, const Suite& suite,
                         const SelectionOptions& selection, Depth depth, const Run* baseline,
                         std::vector<std::string> other_names)
    : build_(build),
      depth_(depth == Depth::early_stop && !suite.early_stop ? Depth::protocol : depth),
      baseline_(baseline),
      run_{.provenance = build.provenance(), .warnings = build.warnings()} {
    const Capabilities& offered = build.capabilities();
    const std::vector<ModelInputs> models =
        read_models(suite, build.target(), offered, run_.warnings);
    std::vector<std::string> names = offered.names();
    std::ranges::move(other_names, std::back_inserter(names));
    add_selectable_names(suite, models, baseline, names);
    run_.selection = select(selection, names);
    run_.provenance["suite"] = suite.name;

    for (const ModelInputs& model : models) {
        add(model, suite);
    }
    const std::string& device = build.target().device;
    if (suite.quantizers) {
        add("quantizers", [&] { return plan_quantizers(offered.types, run_.selection); });
    }
    if (suite.kernels) {
        add("kernels", [&] { return plan_kernels(offered.types, run_.selection, device); });
    }
    if (const std::optional<SearchSpec>& search = suite.search) {
        add("search", [&] {
            return plan_search(offered.types, run_.selection, device, *search, most_workers());
        });
        run_.provenance["seed"] = std::to_string(search->seed);
    }
    if (selection.shards > 0) {
        run_.provenance["plan"] = plan_.add(std::array{depth == Depth::budget}).finish();
    }
    if (const int parts = std::max(selection.shards, selection.one_of); parts > 1) {
        run_.provenance["one_of"] = std::to_string(parts);
    }
}

void Measurement::add(const std::string& scope, const std::function<Plan()>& planner) {
    run_.selection.scopes.push_back(scope);
    Plan plan = planner();
    plan_.add(cache_key(scope, plan.protocol));
    if (!plan.cases.empty()) {
        run_.protocols[scope] = plan.protocol;
    }
    std::ranges::move(plan.cases, std::back_inserter(cases_));
}

void Measurement::add(const ModelInputs& model, const Suite& suite) {
    run_.selection.scopes.push_back(model.scope);
    const auto selected = [&](const Case& c) { return run_.selection.covers(c.task.id, c.type); };
    const std::vector<Case> all = plan_model(model, {}, suite, build_.capabilities());
    plan_.add(cache_key(model.protocol, model.spec.corpus.chunks, model.spec.corpus.max_chunks));
    for (const Case& planned : all) {
        plan_.add(cache_key(planned.task.id, planned.margins));
    }
    if (std::ranges::none_of(all, selected)) {
        return;
    }
    if (!model.unavailable.empty()) {
        throw Error("{}", model.unavailable);
    }

    // Planned again, now that the chunks are known. Every figure rests on the reference's case of
    // its kind, so that comes along.
    const ModelSetup& setup =
        models_.try_emplace(model.scope, build_, model, baseline_, run_).first->second;
    const std::vector<Case> planned =
        plan_model(model, setup.prepared(), suite, build_.capabilities());
    std::ranges::copy_if(planned, std::back_inserter(cases_), [&](const Case& c) {
        const auto needs_it = [&](const Case& other) {
            return selected(other) &&
                   (c.kind == Kind::reference || leaf_of(other.task.id) == leaf_of(c.task.id));
        };
        return selected(c) || (c.type == kReference && std::ranges::any_of(planned, needs_it));
    });
}

int Measurement::most_workers() const {
    double most = build_.target().threads;
    for (const auto& [scope, setup] : models_) {
        most = std::min(most, setup.most_workers());
    }
    return std::max(1, static_cast<int>(most));
}

std::vector<Result> Measurement::execute(const std::vector<Case>& cases, const std::string& title) {
    // A case's share of the threads must not depend on what the cache happens to hold.
    const int workers = std::clamp(static_cast<int>(cases.size()), 1, most_workers());
    const ResultCache cache(build_, build_.threads_each(workers));

    std::vector<Result> results(cases.size());
    std::vector<Task> tasks;
    std::vector<size_t> pending;
    size_t reused = 0;
    for (size_t i = 0; i < cases.size(); ++i) {
        if (auto found = cache.find(cases[i])) {
            results[i] = std::move(*found);
            ++reused;
            continue;
        }
        ModelSetup* setup =
            models_.contains(scope_of(cases[i].task.id)) ? &model(cases[i].task.id) : nullptr;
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
    // Each is stored as it ends, so that an interrupted run loses only what was under way.
    build_.run(tasks, workers, title, [&](size_t task, const Reply& reply) {
        cache.store(cases[pending[task]],
                    results[pending[task]] = result_of(tasks[task].id, reply));
    });
    for (size_t i = 0; i < cases.size(); ++i) {
        results[i].id = cases[i].task.id;
        results[i].type = cases[i].type;
        results[i].kind = cases[i].kind;
        results[i].margins = cases[i].margins;
    }
    return results;
}

void Measurement::allow_early_stop(Case& planned) const {
    const std::string& id = planned.task.id;
    auto job = planned.task.job.as<ScoreJob>();
    const auto old = baseline_->results.find(id);
    const auto protocol = baseline_->protocols.find(scope_of(id));
    if (!job || old == baseline_->results.end() || protocol == baseline_->protocols.end()) {
        return;
    }
    // Under other margins, the baseline's own figures might be a fault.
    const Result& result = old->second;
    if (result.status == Status::ok && result.hashes.contains("head") &&
        result.hashes.contains("tensors") && protocol->second == run_.protocols.at(scope_of(id)) &&
        std::ranges::includes(result.margins, planned.margins)) {
        job->early_stop = {result.hashes.at("tensors"), result.hashes.at("head")};
        planned.task.job = Job(*job);
    }
}

void Measurement::finish_early_stop(Result& result) const {
    const Result& old = baseline_->results.at(result.id);
    result.figures.insert(old.figures.begin(), old.figures.end());
    result.control.chunk_budget = old.control.chunk_budget;
    result.hashes = old.hashes;
    result.chunks = old.chunks;
    result.detail = fmt::format(
        "stopped early: the weights and the first {} of {} tokens' logits have the baseline's bits",
        result.control.tokens_compared.value_or(0), result.figures["tokens"]);
}

void Measurement::measure(const Run& known) {
    if (depth_ == Depth::early_stop && baseline_ != nullptr) {
        std::ranges::for_each(cases_, [&](Case& planned) { allow_early_stop(planned); });
    }
    std::map<std::string, int> counts;
    for (Result& result : execute(cases_, "measuring")) {
        if (result.status == Status::fault && accepts(known, result)) {
            result.reason = known.results.at(result.id).reason;
        }
        if (result.control.tokens_compared) {
            finish_early_stop(result);
        }
        if (depth_ == Depth::budget && result.status == Status::ok && !result.chunks.empty()) {
            counts[result.id] = model(result.id).prepared().budget;
        }
        run_.results[result.id] = std::move(result);
    }
    count_flips(run_);
    extend(counts);
}

void Measurement::extend(const std::map<std::string, int>& counts) {
    std::vector<Case> cases;
    for (const Case& planned : cases_) {
        const auto have = static_cast<int>(run_.results.at(planned.task.id).chunks.size());
        const auto wanted = counts.find(planned.task.id);
        if (auto job = planned.task.job.as<ScoreJob>();
            job && wanted != counts.end() && have < wanted->second) {
            job->range = {have, wanted->second};
            job->early_stop.reset();
            cases.emplace_back(planned).task.job = Job(*job);
        }
    }
    for (const Result& more : execute(cases, "further chunks")) {
        Result& result = run_.results.at(more.id);
        if (more.status != Status::ok) {
            result.fail({more.cause, more.detail});
        } else if (more.tensors != result.tensors) {
            result.fail({"nondeterminism", "quantizing again gave other tensors"});
        } else {
            result.chunks.insert(result.chunks.end(), more.chunks.begin(), more.chunks.end());
        }
    }
}

}  // namespace quantgate
