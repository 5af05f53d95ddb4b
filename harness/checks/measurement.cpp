#include "harness/checks/measurement.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "harness/checks/architectures.h"
#include "harness/checks/files/plan.h"
#include "harness/checks/kernels.h"
#include "harness/checks/models/benchmarks.h"
#include "harness/checks/models/participants.h"
#include "harness/checks/quantizers.h"
#include "harness/checks/search.h"
#include "harness/config/selection.h"
#include "harness/record/faults.h"
#include "harness/record/secrets.h"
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

/// Gives a fault the reason that accepts it, or else puts forward the part of it that is new.
void apply_known(const Run& known, Result& result) {
    const Result* accepted = known_fault(known, result.id);
    if (result.status != Status::fault || accepted == nullptr) {
        return;
    }
    if (const auto beyond = fault_beyond(*accepted, result)) {
        result.fail({beyond->cause, beyond->detail});
        result.control.trial = result.control.trial ? std::optional(beyond->call) : std::nullopt;
    } else {
        result.reason = accepted->reason;
    }
}

/// qemu 7.2 fails an assertion of its own on some of RISC-V's vector instructions.
void excuse_emulator(Result& result) {
    const auto is_qemus = [](const auto& fault) {
        return contains(fault.detail, "last words: qemu-") &&
               contains(fault.detail, ": Assertion `");
    };
    if (result.status == Status::fault && is_qemus(result) &&
        std::ranges::all_of(result.faults, is_qemus)) {
        result = {.status = Status::skipped,
                  .cause = "emulator",
                  .detail = "qemu itself crashed on this case's instructions"};
    }
}

void require_runnable(const Suite& suite, const Build& build) {
    if (suite.models.empty() && !suite.files && suite.architectures.empty()) {
        return;
    }
    const char* advice = "so only the suites quantizers, kernels and search can run";
    if (!build.has_llama()) {
        throw Error("{} has no libllama, {}. For the others, build the target llama",
                    build.root.string(), advice);
    }
    if (build.cross.big_endian()) {
        throw Error("{} cannot read little-endian GGUF files, {}", build.cross.processor, advice);
    }
}

}  // namespace

Measurement::Measurement(const TestedBuild& build, const Suite& suite,
                         const SelectionOptions& selection, Depth depth, const Run* baseline,
                         std::vector<std::string> other_names)
    : build_(build),
      depth_(depth),
      options_(selection),
      names_(std::move(other_names)),
      run_{.provenance = build.provenance(), .warnings = build.warnings()} {
    require_runnable(suite, build.target().build);
    const Capabilities& offered = build.capabilities();
    Suite playing = suite;
    std::vector<std::string> predated;
    playing.models =
        participating_models(suite.models, selection, build.target().build, baseline, predated);
    const std::vector<ModelInputs> models =
        read_models(playing, build.target(), offered, baseline, run_.warnings);
    std::ranges::move(offered.names(), std::back_inserter(names_));
    add_selectable_names(suite, models, baseline, names_);
    run_.selection = select(selection, names_);
    select_mixes(suite.mixes, run_.selection);
    run_.provenance["suite"] = suite.name;

    for (const ModelInputs& model : models) {
        add(model, suite, baseline);
    }
    for (const std::string& scope : predated) {
        run_.selection.scopes.push_back(scope);
        run_.warnings.push_back(scope + " is left out, as the build predates its architecture");
    }
    const Selects selected = [this](const std::string& id, const std::string& type) {
        return selects(id, type);
    };
    const std::string& device = build.target().device;
    if (suite.quantizers) {
        add("quantizers", [&] { return plan_quantizers(offered.types, selected); });
    }
    if (suite.kernels) {
        add("kernels", [&] {
            return plan_kernels(offered.types, selected, build.target(), depth == Depth::full);
        });
    }
    if (suite.files) {
        add("files", [&] { return plan_files(offered, selected, build.target()); });
    }
    if (!suite.architectures.empty()) {
        add("architectures", [&] {
            return plan_architectures(offered, suite.architectures, selected, build.target());
        });
    }
    if (!suite.architectures.empty() && std::ranges::count(suite.architectures, "all") == 0) {
        std::erase(run_.selection.scopes, "architectures");
        for (const std::string& name : suite.architectures) {
            run_.selection.scopes.push_back("architectures/" + name);
        }
    }
    if (const std::optional<SearchSpec>& search = suite.search) {
        add("search",
            [&] { return plan_search(offered.types, selected, device, *search, most_workers()); });
        run_.provenance["seed"] = std::to_string(search->seed);
    }
    if (selection.shards > 0) {
        run_.provenance["plan"] = plan_.add(std::array{depth}).finish();
    }
    run_.provenance["scored_in_suite"] = std::to_string(
        model_cases_[Kind::score] + model_cases_[Kind::reference] + model_cases_[Kind::perplexity]);
    run_.provenance["benchmarks_in_suite"] = std::to_string(model_cases_[Kind::benchmark]);
    std::vector<std::string> variables;
    for (const auto& [name, value] : build.target().variables) {
        variables.push_back(fmt::format("{}={}", name, shell_word(value)));
    }
    for (auto& [scope, protocol] : run_.protocols) {
        if (build.target().build.cross.big_endian()) {
            protocol["byte_order"] = "big";  // blocks hold other bytes there
        }
        if (!variables.empty()) {
            protocol["env"] = shared_variables(one_line(fmt::to_string(fmt::join(variables, " "))));
        }
    }
    std::set<std::string> said;  // each setting of a grid reads the same files
    std::erase_if(run_.warnings,
                  [&](const std::string& text) { return !said.insert(text).second; });
    const Run none;
    for (const auto& [id, result] : (baseline != nullptr ? *baseline : none).results) {
        if (std::ranges::count(run_.selection.scopes, scope_of(id)) > 0) {
            whole_suite_.emplace(id, result.type);
        }
    }
}

bool Measurement::selects(const std::string& id, const std::string& type) {
    whole_suite_[id] = type;
    return run_.selection.covers(id, type);
}

void Measurement::require_each_selects(const Measurement* other) const {
    Fields cases = other != nullptr ? other->whole_suite_ : Fields();
    cases.insert(whole_suite_.begin(), whole_suite_.end());
    quantgate::require_each_selects(options_, names_, cases);
}

void Measurement::require_unchanged() const {
    quantgate::require_unchanged(build_.target().build.stamps);
    for (const auto& [scope, setup] : models_) {
        setup.require_unchanged();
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

void Measurement::add(const ModelInputs& model, const Suite& suite, const Run* baseline) {
    run_.selection.scopes.push_back(model.scope);
    run_.provenance.insert(model.facts.begin(), model.facts.end());
    const auto selected = [&](const Case& c) { return selects(c.task.id, c.type); };
    const std::vector<Case> all = plan_model(model, {}, suite, build_.capabilities());
    plan_.add(cache_key(model.protocol, model.spec.corpus.chunks, model.spec.corpus.max_chunks));
    for (const Case& planned : all) {
        plan_.add(cache_key(planned.task.id, planned.margins));
        whole_suite_[planned.task.id] = planned.type;
        ++model_cases_[planned.kind];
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
        models_.try_emplace(model.scope, build_, model, baseline, run_).first->second;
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
    try {
        // Each is stored as it ends, so that an interrupted run loses only what was under way.
        build_.run(tasks, workers, title, [&](size_t task, const Reply& reply) {
            require_unchanged();
            Result& result = results[pending[task]];
            if (reply.fault) {
                result.fail(*reply.fault);
            } else {
                const Case& planned = cases[pending[task]];
                FunctionsRun functions_run = reply.functions_run;
                if (planned.task.watched) {
                    functions_run.add(model(planned.task.id).reference_functions());
                }
                cache.store(planned, result = wire::decode<Result>(reply.answer), functions_run);
            }
        });
    } catch (const Error&) {
        require_unchanged();  // a file overwritten under a job is the likelier cause
        throw;
    }
    for (size_t i = 0; i < cases.size(); ++i) {
        excuse_emulator(results[i]);
        results[i].id = cases[i].task.id;
        results[i].type = cases[i].type;
        results[i].kind = cases[i].kind;
        results[i].margins = cases[i].margins;
        if (const std::optional<Fault>& defect = cases[i].defect;
            defect && results[i].status == Status::ok) {
            const double ppl = value_or(results[i].figures, "ppl", 0);
            results[i].fail({defect->cause,
                             defect->detail + (ppl > 0 ? fmt::format("; PPL {:#.6g}", ppl) : "")});
        }
    }
    return results;
}

void Measurement::measure(const Run& known) {
    for (Case& planned : cases_) {
        const Result* accepted = known_fault(known, planned.task.id);
        if (auto search = planned.task.job.as<SearchJob>(); search && accepted != nullptr) {
            search->known_causes = causes_of(*accepted);
            planned.task.job = Job(*search);
        }
    }
    record(execute(cases_, "measuring"), known);
}

void Measurement::repeat(const std::set<std::string>& ids, const Run& known) {
    record(execute(cases_among(ids), "repeating faults"), known);
}

void Measurement::record(std::vector<Result> results, const Run& known) {
    std::map<std::string, int> counts;
    for (Result& result : results) {
        apply_known(known, result);
        if (depth_ != Depth::protocol && result.status == Status::ok && !result.chunks.empty()) {
            counts[result.id] = model(result.id).prepared().budget;
        }
        run_.results[result.id] = std::move(result);
    }
    count_flips(run_);
    extend(counts);
}

std::vector<Case> Measurement::cases_among(const std::set<std::string>& ids) const {
    std::vector<Case> cases;
    std::ranges::copy_if(cases_, std::back_inserter(cases),
                         [&](const Case& c) { return ids.contains(c.task.id); });
    return cases;
}

void Measurement::visit(const std::set<std::string>& ids, const std::string& title) {
    execute(cases_among(ids), title);
}

void Measurement::extend(const std::map<std::string, int>& counts) {
    std::vector<Case> cases;
    for (const Case& planned : cases_) {
        const auto have = static_cast<int>(run_.results.at(planned.task.id).chunks.size());
        const auto wanted = counts.find(planned.task.id);
        if (auto job = planned.task.job.as<ScoreJob>();
            job && wanted != counts.end() && have < wanted->second) {
            job->range = {have, wanted->second};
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
