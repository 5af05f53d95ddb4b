#include "harness/run/measurement.h"

#include <unistd.h>

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "harness/build/compile.h"
#include "harness/run/codec.h"
#include "harness/run/minimize.h"
#include "harness/run/path_cases.h"
#include "harness/run/provenance.h"

namespace quantgate {
namespace {

/// The lower-case names that a word of --types selects. Where no preset has the word's name, as
/// with q4_K, it selects that type's S, M and L presets too.
std::vector<std::string> expand_type(const std::string& word,
                                     const std::vector<std::string>& names) {
    std::set<std::string> chosen;
    const bool is_preset = std::ranges::any_of(names, [&](const std::string& name) {
        return lower(name) == lower(word) && std::isupper(static_cast<unsigned char>(name[0])) != 0;
    });
    for (const std::string& name : names) {
        for (const char* suffix : {"", "_s", "_m", "_l"}) {
            if (lower(name) == lower(word) + suffix && (*suffix == 0 || !is_preset)) {
                chosen.insert(lower(name));
            }
        }
    }
    if (chosen.empty()) {
        throw Error("the build has no type or preset '{}'{}", word, suggestion(word, names));
    }
    return {chosen.begin(), chosen.end()};
}

std::vector<Case> model_cases(const Subject& subject, const Offer& offer) {
    const ModelSpec& spec = subject.spec;
    std::vector<std::string> names = offer.names();
    names.insert(names.end(), {"all", kReference});
    std::vector<std::string> used = spec.paths;
    used.insert(used.end(), spec.kv_types.begin(), spec.kv_types.end());
    for (const Margins* margins : {&spec.margins, &subject.suite_margins}) {
        for (const auto& [name, unused] : margins->by_type) {
            used.push_back(name.substr(name.starts_with("kv-") ? 3 : 0));
        }
    }
    for (const std::string& name : used) {
        if (std::ranges::count(names, name, lower) == 0) {
            throw Error("the suite names '{}', which is no type or preset of this build{}", name,
                        suggestion(name, names));
        }
    }

    std::vector<Case> cases{preset_case(subject, offer, kReference), tokenizer_case(subject)};
    for (const auto& [preset, id] : offer.presets) {
        cases.push_back(preset_case(subject, offer, preset));
        if (std::ranges::count(spec.paths, lower(preset)) + std::ranges::count(spec.paths, "all") >
            0) {
            cases.push_back(paths_case(subject, offer, preset));
            cases.push_back(generation_case(subject, offer, preset));
        }
    }
    for (const Type& type : offer.types) {
        if (std::ranges::count(spec.kv_types, lower(type.name())) > 0) {
            cases.push_back(kv_case(subject, offer, type));
        }
    }
    return cases;
}

Target target_of(const Build& build, const Options& options) {
    return {build, compile_adapter(build), options.device,
            options.threads > 0 ? options.threads : usable_cores(), options.timeout};
}

}  // namespace

std::vector<std::string> offered_names(const Build& build, const Options& options) {
    return discover(target_of(build, options)).names();
}

Measurement::Measurement(const Build& build, const Options& options, const Run* baseline)
    : valgrind_(options.valgrind), full_(options.full) {
    const Suite suite = load_suite(options.suite);
    std::vector<Subject> subjects = read_subjects(suite, options, run_.warnings);
    if (valgrind_ && run_program({"valgrind", "--version"}).status != 0) {
        throw Error("--valgrind needs valgrind, which is not installed");
    }
    target_ = target_of(build, options);
    offer_ = discover(target_);
    run_.provenance = provenance_of(build, options.suite);
    if (!build.warning.empty()) {
        run_.warnings.push_back(build.warning);
    }
    select(options, baseline);

    for (Subject& subject : subjects) {
        add(std::move(subject), options, baseline);
    }
    if (suite.quantizers) {
        add("quantizers", plan_quantizers(offer_));
    }
    if (suite.kernels) {
        add("kernels", plan_kernels(offer_, options.device));
    }
    if (suite.search) {
        const auto spec = std::make_shared<SearchSpec>(*suite.search);
        const size_t others = cases_.size();
        add("search", plan_search(offer_, options.device, spec));
        const auto count = static_cast<double>(std::max<size_t>(cases_.size() - others, 1));
        spec->seconds =
            options.search_seconds.value_or(spec->seconds) * std::min(1.0, jobs() / count);
        spec->seed = options.seed.value_or(spec->seed);
        std::for_each(cases_.begin() + static_cast<ptrdiff_t>(others), cases_.end(),
                      [&](Case& c) { c.task.cost = spec->seconds + 0.01; });
        run_.provenance["seed"] = std::to_string(spec->seed);
    }
}

void Measurement::select(const Options& options, const Run* baseline) {
    std::vector<std::string> names = offer_.names();
    names.insert(names.end(), {kReference, "tokenizer"});
    names.insert(names.end(), options.other_types.begin(), options.other_types.end());
    const Run none;
    for (const auto& [id, result] : (baseline != nullptr ? *baseline : none).results) {
        names.push_back(result.type);
    }
    for (const std::string& word : options.types) {
        std::ranges::copy(expand_type(word, names), std::back_inserter(run_.selection.types));
    }
    run_.selection.filters = options.filters;
}

void Measurement::add(const std::string& scope, Plan plan) {
    run_.selection.scopes.push_back(scope);
    for (Case& planned : plan.cases) {
        if (run_.selection.covers(planned.task.id, planned.type)) {
            cases_.push_back(std::move(planned));
            run_.protocols[scope] = plan.protocol;
        }
    }
}

void Measurement::add(Subject unplaced, const Options& options, const Run* baseline) {
    const std::string scope = unplaced.scope;
    run_.selection.scopes.push_back(scope);
    Subject& subject = subjects_[scope] = std::move(unplaced);
    const auto selected = [&](const Case& c) { return run_.selection.covers(c.task.id, c.type); };
    if (std::ranges::none_of(model_cases(subject, offer_), selected)) {
        subjects_.erase(scope);
        return;
    }
    subject.folder = scratch_.path() / ("model-" + subject.spec.name);
    fs::create_directory(subject.folder);
    tokenize(target_, options, subject, run_.warnings);
    if (subject.imatrix.empty()) {
        if (std::string bytes = calibrate(target_, baseline, subject); !bytes.empty()) {
            run_.attachments[imatrix_attachment(scope)] = std::move(bytes);
        }
    }
    run_.protocols[scope] = subject.protocol;
    // Planned again, now that the chunks are known. Every figure rests on the reference case.
    std::ranges::copy_if(
        model_cases(subject, offer_), std::back_inserter(cases_),
        [&](const Case& c) { return selected(c) || c.task.id == scope + "/" + kReference; });
}

/// One worker a thread, or as many as half the memory holds. A worker needs the source model, its
/// own quantized copy, and a chunk's logits with ggml's buffers for them.
int Measurement::jobs() const {
    const double memory =
        static_cast<double>(sysconf(_SC_PHYS_PAGES)) * static_cast<double>(sysconf(_SC_PAGESIZE));
    double most = target_.threads;
    for (const auto& [scope, subject] : subjects_) {
        const double each = 4e6 * subject.megaweights +
                            8.0 * subject.chunks.context * static_cast<double>(subject.vocabulary);
        most = std::min(most, memory / 2 / each);
    }
    return std::max(1, static_cast<int>(most));
}

void Measurement::prepare_references(const std::map<std::string, int>& counts) {
    for (auto& [scope, subject] : subjects_) {
        int count = subject.reference_chunks;
        for (const auto& [id, wanted] : counts) {
            count = std::max(count, scope_of(id) == scope ? wanted : 0);
        }
        const double logits = 4.0 * (count - subject.reference_chunks) * subject.chunks.scored() *
                              static_cast<double>(subject.vocabulary);
        scratch_.require_space(static_cast<uintmax_t>(logits + 4e6 * subject.megaweights * jobs()));
        extend_reference(target_, offer_, subject, count);
    }
}

std::vector<Result> Measurement::execute(const std::vector<Case>& cases, const std::string& title) {
    const auto blocked = [&](const Case& planned) {
        const auto subject = subjects_.find(scope_of(planned.task.id));
        return subject == subjects_.end() ? std::nullopt : subject->second.fault;
    };
    std::vector<Task> tasks;
    for (const Case& planned : cases) {
        if (!blocked(planned)) {
            tasks.push_back(planned.task);
        }
    }
    const std::vector<Isolated> answers = run_tasks(target_, tasks, jobs(), title);
    auto answer = answers.begin();
    std::vector<Result> results;
    for (const Case& planned : cases) {
        Result result;
        if (const auto fault = blocked(planned)) {
            result.fail(*fault);  // nothing of this model could be measured
        } else {
            result = answer->fault ? Result() : decode<Result>(answer->payload);
            if (answer->fault) {
                result.fail(*answer->fault);
            }
            if (result.status == Status::fault && planned.minimize &&
                family_of(planned.task.id) != "quantizers") {
                result.metrics["trial"] = static_cast<double>(answer->trial);
            }
            ++answer;
        }
        // A full disk is no fault of the build's.
        for (const char* sign : {"iostream error", "No space left"}) {
            if (result.status == Status::fault && result.detail.find(sign) != std::string::npos) {
                throw Error("{} could not write to {}; is the disk full?", planned.task.id,
                            cache_folder().string());
            }
        }
        result.id = planned.task.id;
        result.type = planned.type;
        result.metrics.insert(planned.margins.begin(), planned.margins.end());
        results.push_back(std::move(result));
    }
    return results;
}

void Measurement::measure(const Run& known) {
    std::map<std::string, int> counts;
    for (const auto& [scope, subject] : subjects_) {
        counts[scope] = subject.chunks.count;
    }
    prepare_references(counts);
    counts.clear();
    for (Result& result : execute(cases_, "measuring")) {
        if (result.status == Status::fault && accepts(known, result)) {
            result.reason = known.results.at(result.id).reason;
        }
        if (full_ && result.status == Status::ok && !result.chunks.empty()) {
            counts[result.id] = subject(result.id).budget;
        }
        run_.results[result.id] = std::move(result);
    }
    extend(counts);
}

void Measurement::report_faults() {
    quantgate::report_faults(target_, cases_, valgrind_, run_);
}

void Measurement::extend(const std::map<std::string, int>& counts) {
    prepare_references(counts);
    std::vector<Case> cases;
    for (const Case& planned : cases_) {
        const auto have = static_cast<int>(run_.results.at(planned.task.id).chunks.size());
        if (const auto wanted = counts.find(planned.task.id);
            wanted != counts.end() && have < wanted->second) {
            cases.push_back({planned.type, planned.further({have, wanted->second})});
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
