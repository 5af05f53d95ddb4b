#include "harness/run/measurement.h"

#include <fmt/ranges.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "harness/run/codec.h"
#include "harness/run/minimize.h"
#include "harness/run/model_plan.h"
#include "harness/run/model_setup.h"
#include "harness/run/provenance.h"
#include "harness/run/quiz_cases.h"
#include "harness/run/reference.h"
#include "harness/run/result_cache.h"
#include "harness/run/selection.h"

namespace quantgate {
namespace {

/// A larger model is measured by one worker with all the threads, so that memory holds one copy.
constexpr double kMegaweightsInParallel = 250;

std::vector<std::string> selectable_names(const Offer& offer, const Suite& suite,
                                          const std::vector<Subject>& subjects,
                                          const Run* baseline) {
    std::vector<std::string> names = offer.names();
    names.insert(names.end(), {kReference, "tokenizer"});
    std::ranges::transform(suite.mixes, std::back_inserter(names), &Mix::name);
    for (const Subject& subject : subjects) {
        for (const auto& [name, upload] : subject.uploads) {
            names.push_back(upload.type);
        }
    }
    const Run none;
    for (const auto& [id, result] : (baseline != nullptr ? *baseline : none).results) {
        names.push_back(result.type);
    }
    return names;
}

/// Bytes for the file of a preset or mix. Quantized ones have under 9 bits a weight.
double room_for(const Subject& subject, const std::string& file) {
    const bool made = !file.empty() && file != kReference && subject.uploads.empty();
    return !made ? 0
                 : 1e6 * subject.megaweights *
                       (file == "F32"           ? 4
                        : file.ends_with("F16") ? 2
                                                : 1.1);
}

Result result_of(const Case& planned, const Isolated& answer) {
    Result result = answer.fault ? Result() : decode<Result>(answer.payload);
    if (answer.fault) {
        result.fail(*answer.fault);
    }
    if (result.status == Status::fault && planned.minimize &&
        family_of(planned.task.id) != "quantizers") {
        result.metrics["trial"] = static_cast<double>(answer.trial);
    }
    // A full disk is no fault of the build's.
    for (const char* sign : {"iostream error", "No space left"}) {
        if (result.status == Status::fault && result.detail.find(sign) != std::string::npos) {
            throw Error("{} could not write to {}; is the disk full?", planned.task.id,
                        cache_folder().string());
        }
    }
    return result;
}

}  // namespace

Measurement::Measurement(const Rig& rig, Options options, const Run* baseline)
    : rig_(rig), options_(std::move(options)), baseline_(baseline) {
    const Suite suite = options_.uploads.empty() ? load_suite(options_.suite) : Suite();
    options_.early_stop &= suite.early_stop;
    run_.warnings = rig.warnings;
    std::vector<Subject> subjects =
        read_subjects(suite, options_, rig.target, rig.offer, run_.warnings);
    if (options_.valgrind && run_program({"valgrind", "--version"}).status != 0) {
        throw Error("--valgrind needs valgrind, which is not installed");
    }
    run_.provenance = provenance_of(rig.target, options_.uploads.empty() ? options_.suite : "eval");
    run_.selection = select(options_, selectable_names(rig.offer, suite, subjects, baseline));
    for (Subject& subject : subjects) {
        add(std::move(subject));
    }
    if (suite.quantizers) {
        add("quantizers", plan_quantizers(rig.offer));
    }
    if (suite.kernels) {
        add("kernels", plan_kernels(rig.offer, rig.target.device));
    }
    if (suite.search) {
        add_search(*suite.search);
    }
    if (options_.shards > 0) {
        run_.provenance["plan"] = plan_.add(std::array{options_.full}).finish();
    }
    if (const int parts = std::max(options_.shards, options_.one_of); parts > 1) {
        run_.provenance["one_of"] = std::to_string(parts);
    }
}

void Measurement::add(const std::string& scope, Plan plan) {
    run_.selection.scopes.push_back(scope);
    plan_.add(fmt::format("{} {}\n", scope, plan.protocol));
    for (Case& planned : plan.cases) {
        if (run_.selection.covers(planned.task.id, planned.type)) {
            cases_.push_back(std::move(planned));
            run_.protocols[scope] = plan.protocol;
        }
    }
}

void Measurement::add_search(SearchSpec search) {
    const auto spec = std::make_shared<SearchSpec>(search);
    const size_t others = cases_.size();
    add("search", plan_search(rig_.offer, rig_.target.device, spec));
    const auto count = static_cast<double>(std::max<size_t>(cases_.size() - others, 1));
    spec->seconds = options_.search_seconds.value_or(spec->seconds) * std::min(1.0, jobs() / count);
    spec->seed = options_.seed.value_or(spec->seed);
    for (Case& planned : std::span(cases_).subspan(others)) {
        planned.task.cost = spec->seconds + 0.01;
        planned.settings = fmt::format("{} {}", spec->seconds, spec->seed);
    }
    run_.provenance["seed"] = std::to_string(spec->seed);
}

void Measurement::add(Subject unplaced) {
    const std::string scope = unplaced.scope;
    run_.selection.scopes.push_back(scope);
    Subject& subject = subjects_[scope] = std::move(unplaced);
    const auto selected = [&](const Case& c) { return run_.selection.covers(c.task.id, c.type); };
    const std::vector<Case> all = plan_model(subject, rig_);
    plan_.add(
        fmt::format("{} {} {}\n", subject.protocol, subject.spec.chunks, subject.spec.max_chunks));
    for (const Case& planned : all) {
        plan_.add(fmt::format("{} {}\n", planned.task.id, planned.margins));
    }
    if (std::ranges::none_of(all, selected)) {
        subjects_.erase(scope);
        return;
    }
    if (!subject.unavailable.empty()) {
        throw Error("{}", subject.unavailable);
    }
    subject.folder = rig_.scratch.path() / fmt::format("model-{}", subjects_.size());
    fs::create_directory(subject.folder);
    tokenize(rig_, options_, subject, run_.warnings);
    if (subject.imatrix.empty() && subject.uploads.empty()) {
        if (std::string bytes = calibrate(rig_.target, options_, baseline_, subject);
            !bytes.empty()) {
            run_.attachments[imatrix_attachment(scope)] = std::move(bytes);
        }
    }
    if (const auto lacking = uncalibrated(subject.imatrix, *subject.file);
        !lacking.empty() && !subject.imatrix.empty() && !is_shipped(subject.spec.imatrix)) {
        fmt::print(stderr, "{}: no calibration data for {}\n", scope,
                   one_line(first_few(lacking, 1000)));
        run_.warnings.push_back(
            fmt::format("{}: no calibration data for {}", scope, first_few(lacking, 3)));
    }
    run_.protocols[scope] = subject.protocol;

    // Planned again, now that the chunks are known. Every figure rests on the reference's case of
    // its kind, so that comes along.
    const std::vector<Case> planned = plan_model(subject, rig_);
    std::ranges::copy_if(planned, std::back_inserter(cases_), [&](const Case& c) {
        const std::string stem = scope + "/" + kReference;
        const auto needs_it = [&](const Case& other) {
            return selected(other) && other.task.id.ends_with(c.task.id.substr(stem.size()));
        };
        return selected(c) || (c.file == kReference && c.task.id.starts_with(stem) &&
                               std::ranges::any_of(planned, needs_it));
    });
}

/// One worker a thread, or as many as half the memory holds. A worker needs the source model, its
/// own quantized copy, and a batch's logits with ggml's buffers for them.
int Measurement::jobs() const {
    const double memory =
        static_cast<double>(sysconf(_SC_PHYS_PAGES)) * static_cast<double>(sysconf(_SC_PAGESIZE));
    double most = rig_.target.threads;
    for (const auto& [scope, subject] : subjects_) {
        const double each = 4e6 * subject.megaweights +
                            8.0 * subject.settings.batch * static_cast<double>(subject.vocabulary);
        most = std::min(most, subject.megaweights > kMegaweightsInParallel ? 1 : memory / 2 / each);
    }
    return std::max(1, static_cast<int>(most));
}

std::vector<Result> Measurement::execute(const std::vector<Case>& cases, const std::string& title) {
    const auto subject_of = [&](const Case& planned) {
        return subjects_.contains(scope_of(planned.task.id)) ? &subject(planned.task.id) : nullptr;
    };
    // A case's share of the threads must not depend on what the cache happens to hold.
    const int jobs = std::clamp(static_cast<int>(cases.size()), 1, this->jobs());
    Target target = rig_.target;
    target.threads = std::max(1, target.threads / jobs);

    std::vector<Result> results(cases.size());
    std::vector<Task> tasks;
    std::vector<size_t> pending;
    size_t reused = 0;
    for (size_t i = 0; i < cases.size(); ++i) {
        Subject* subject = subject_of(cases[i]);
        const ResultSlot slot(rig_, cases[i], run_.protocols.at(scope_of(cases[i].task.id)),
                              subject, target.threads);
        if (auto found = slot.find(options_.resume)) {
            results[i] = std::move(*found);
            ++reused;
            continue;
        }
        if (subject != nullptr) {
            rig_.scratch.require_space(jobs * room_for(*subject, cases[i].file));
            extend_reference(rig_, *subject, cases[i].chunks.last);
        }
        if (subject != nullptr && subject->fault) {
            results[i].fail(*subject->fault);  // nothing of this model can be measured
        } else {
            tasks.push_back(slot.storing(cases[i].task));
            pending.push_back(i);
        }
    }
    if (reused > 0) {
        fmt::print(stderr, "{}: {} of {} cases are in the cache\n", title, reused, cases.size());
    }
    for (size_t i = 0; const Isolated& answer : run_tasks(target, tasks, jobs, title)) {
        results[pending[i]] = result_of(cases[pending[i]], answer);
        ++i;
    }
    for (size_t i = 0; i < cases.size(); ++i) {
        results[i].id = cases[i].task.id;
        results[i].type = cases[i].type;
        results[i].metrics.insert(cases[i].margins.begin(), cases[i].margins.end());
    }
    return results;
}

void Measurement::allow_early_stops() {
    for (const Case& planned : cases_) {
        const std::string& id = planned.task.id;
        const auto old = baseline_->results.find(id);
        const auto protocol = baseline_->protocols.find(scope_of(id));
        if (!planned.further || old == baseline_->results.end() ||
            protocol == baseline_->protocols.end()) {
            continue;
        }
        // Under other margins, the baseline's own figures might be a fault.
        const Result& result = old->second;
        if (result.status == Status::ok && result.hashes.contains("head") &&
            result.hashes.contains("tensors") && protocol->second == subject(id).protocol &&
            std::ranges::includes(result.metrics, planned.margins)) {
            subject(id).expected[id] = result.hashes;
        }
    }
}

void Measurement::finish_early_stop(Result& result) const {
    const Result& old = baseline_->results.at(result.id);
    result.metrics.insert(old.metrics.begin(), old.metrics.end());
    result.hashes = old.hashes;
    result.chunks = old.chunks;
    result.detail = fmt::format(
        "stopped early: the weights and the first {} of {} tokens' logits have the baseline's bits",
        result.metrics["tokens_compared"], result.metrics["tokens"]);
}

void Measurement::measure(const Run& known) {
    if (options_.early_stop && baseline_ != nullptr) {
        allow_early_stops();
    }
    std::map<std::string, int> counts;
    for (Result& result : execute(cases_, "measuring")) {
        if (result.status == Status::fault && accepts(known, result)) {
            result.reason = known.results.at(result.id).reason;
        }
        if (result.metrics.contains("tokens_compared")) {
            finish_early_stop(result);
        }
        if (options_.full && result.status == Status::ok && !result.chunks.empty()) {
            counts[result.id] = subject(result.id).budget;
        }
        run_.results[result.id] = std::move(result);
    }
    count_flips(run_);
    extend(counts);
}

void Measurement::report_faults() {
    quantgate::report_faults(rig_.target, cases_, options_.valgrind, run_);
}

void Measurement::extend(const std::map<std::string, int>& counts) {
    std::vector<Case> cases;
    for (const Case& planned : cases_) {
        const auto have = static_cast<int>(run_.results.at(planned.task.id).chunks.size());
        if (const auto wanted = counts.find(planned.task.id);
            wanted != counts.end() && have < wanted->second) {
            const ChunkRange range{have, wanted->second};
            cases.push_back({.type = planned.type,
                             .task = planned.further(range),
                             .file = planned.file,
                             .chunks = range});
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
