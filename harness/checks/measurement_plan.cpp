// How a Measurement gets its cases and protocols.

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "harness/checks/measurement.h"
#include "harness/checks/models/benchmarks.h"
#include "harness/checks/models/participants.h"
#include "harness/checks/timing.h"
#include "harness/config/selection.h"
#include "harness/record/secrets.h"

namespace quantgate {
namespace {

#define QUANTGATE_ENTRY(name, needs) plan_##name,
constexpr std::array kPlanners = {QUANTGATE_FAMILIES(QUANTGATE_ENTRY)};
#undef QUANTGATE_ENTRY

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

void require_runnable(const Suite& suite, const Build& build) {
    if (suite.models.empty() && std::ranges::none_of(suite.families, needs_llama)) {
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
    std::vector<CaseId> predated;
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
    for (const CaseId& scope : predated) {
        run_.selection.scopes.push_back(scope);
        run_.warnings.push_back(scope.str() +
                                " is left out, as the build predates its architecture");
    }
    for (const Family family : suite.families) {
        add(family, suite);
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
        if (std::ranges::count(run_.selection.scopes, id.scope()) > 0) {
            whole_suite_.emplace(id, result.type);
        }
    }
}

bool Measurement::selects(const CaseId& id, const std::string& type) {
    whole_suite_[id] = type;
    return run_.selection.covers(id, type);
}

void Measurement::require_each_selects(const Measurement* other) const {
    Fields cases = other != nullptr ? other->whole_suite_ : Fields();
    cases.insert(whole_suite_.begin(), whole_suite_.end());
    for (const auto& [id, type] : speed_filters(options_).empty() ? Fields() : cases) {
        for (const CaseId& timing : timings_of(CaseId(id), type)) {
            cases[timing] = type;
        }
    }
    quantgate::require_each_selects(options_, names_, cases);
}

void Measurement::add(Family family, const Suite& suite) {
    const CaseId scope(family);
    run_.selection.scopes.push_back(scope);
    Plan plan = kPlanners.at(static_cast<size_t>(family))(
        {suite, build_.capabilities(), build_.target(),
         std::bind_front(&Measurement::selects, this), depth_ == Depth::full, most_workers()});
    run_.selection.scopes.resize(run_.selection.scopes.size() - (plan.subjects.empty() ? 0 : 1));
    for (const std::string& subject : plan.subjects) {
        run_.selection.scopes.push_back(scope / subject);
    }
    run_.provenance.merge(plan.provenance);
    plan_.add(cache_key(scope, plan.protocol));
    if (!plan.cases.empty()) {
        run_.protocols.emplace(scope, plan.protocol);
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
                   (c.kind == Kind::reference || other.task.id.part() == c.task.id.part());
        };
        return selected(c) || (c.type == kReference && std::ranges::any_of(planned, needs_it));
    });
}

}  // namespace quantgate
