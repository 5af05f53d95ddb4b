#include "harness/cli/commands.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "harness/baseline/store.h"
#include "harness/cli/stored.h"
#include "harness/diff/protocols.h"
#include "harness/explain/explain.h"
#include "harness/run/measurement.h"
#include "harness/run/reference.h"
#include "harness/speed/speed.h"

namespace quantgate {
namespace {

/// Commands that judge no baseline still take its word on which faults are known.
Run known_faults(const Request& request) {
    const fs::path folder = baseline_folder(request);
    return request.baseline.empty() && !is_run(folder) ? Run() : load_run(folder);
}

/// Saves the run, if asked to, once it has been judged: a run that judges nothing is not stored.
Diff conclude(const Request& request, const Run* before, Run& run, const std::string& command) {
    run.arguments = trim(measuring_flags(request));
    Diff diff = diff_runs(before, run, diff_options(request, command));
    if (!request.out.empty()) {
        save_run(run, request.out);
    }
    return diff;
}

/// Gives undecided cases more chunks until they are decided, or chunks run out. `live` is the
/// measurement behind `before`, if that can be extended too.
void settle(const Run& before, Measurement* live, Measurement& after) {
    const auto available = [&](const JudgedCase& judged) {
        return live != nullptr ? live->subject(judged.result.id).budget
                               : static_cast<int>(judged.before->chunks.size());
    };
    while (true) {
        const auto counts = next_looks(diff_runs(&before, after.run(), {}), available);
        if (counts.empty()) {
            return;
        }
        if (live != nullptr) {
            live->extend(counts);
        }
        after.extend(counts);
    }
}

/// Adds the explanation of the request's case, if it names one of a model.
Diff explained(Diff diff, const Request& request, const Run& before, Measurement& after) {
    const auto judged = std::ranges::find(diff.cases, lower(request.word),
                                          [](const JudgedCase& c) { return lower(c.result.id); });
    if (judged == diff.cases.end() && !request.word.empty()) {
        throw Error("'{}' is not the id of one case; ids look like models/dense/Q4_0",
                    request.word);
    }
    if (judged != diff.cases.end() && family_of(judged->result.id) == "models" &&
        after.run().results.contains(judged->result.id)) {
        Subject& subject = after.subject(judged->result.id);
        extend_reference(after.rig(), subject, subject.chunks.count);
        const bool retokenized =
            before.protocols.contains(subject.scope) &&
            tokenization_changed(before.protocols.at(subject.scope), subject.protocol);
        diff.explanation =
            explain(after.rig().target, after.rig().offer, subject, *judged, retokenized);
    }
    return diff;
}

/// A stored run, a signature and an explanation each stand for every token.
Options stopping_early(const Request& request) {
    Options options = request.options;
    options.early_stop =
        !options.full && !request.strict && request.out.empty() && request.word.empty();
    return options;
}

void time_if_asked(const Request& request, Measurement* before, Measurement& after) {
    if (request.speed || request.speed_gate) {
        measure_speed(before, after,
                      request.speed_gate ? std::optional(*request.speed_gate / 100) : std::nullopt);
    }
}

/// Settles which way --kl-divergence-base goes. Returns the file to write, if any.
fs::path take_kld_target(Request& request) {
    Options& options = request.options;
    if (request.kld_reading && !options.model.empty()) {
        throw Error("--reference and --kl-divergence each give the reference; drop one");
    }
    if (request.kld_reading || options.kld_base.empty()) {
        return {};
    }
    if (fs::exists(options.kld_base)) {
        throw Error(
            "{} exists already; add --kl-divergence to read it, or remove it to write it anew",
            options.kld_base.string());
    }
    if (options.corpora.size() != 1 || (options.model.empty() && options.uploads.size() != 1)) {
        throw Error("a base file is written for one corpus, from --reference or from a single -m");
    }
    options.model = options.model.empty() ? fs::path(options.uploads.front()) : options.model;
    return std::exchange(options.kld_base, {});
}

}  // namespace

Diff run_command(const Request& request) {
    check_out(request);
    const Run known = known_faults(request);
    const Rig rig(find_build(request.build, request.headers), request.options);
    Measurement measurement(rig, request.options, request.baseline.empty() ? nullptr : &known);
    measurement.measure(known);
    measurement.report_faults();
    time_if_asked(request, nullptr, measurement);
    return conclude(request, nullptr, measurement.run(), "run" + measuring_flags(request));
}

Diff check_command(const Request& request) {
    const Run baseline = load_run(baseline_folder(request));
    check_out(request);
    const Rig rig(find_build(request.build, request.headers), request.options);
    Measurement measurement(rig, stopping_early(request), &baseline);
    if (!measurement.run().protocols.empty()) {
        require_comparable(baseline, measurement.run());
    }
    measurement.measure(baseline);
    measurement.report_faults();
    settle(baseline, nullptr, measurement);
    time_if_asked(request, nullptr, measurement);
    const Diff diff =
        conclude(request, &baseline, measurement.run(),
                 "check" + measuring_flags(request) + path_flag("baseline", request.baseline));
    return explained(diff, request, baseline, measurement);
}

Diff compare_command(const Request& request) {
    check_out(request);
    const Run known = known_faults(request);
    const Build old_build = find_build(
        request.before, request.before_headers.empty() ? request.headers : request.before_headers);
    const Build new_build = find_build(request.build, request.headers);
    const Rig old_rig(old_build, request.options);
    const Rig new_rig(new_build, request.options);
    if (old_rig.target.device != new_rig.target.device) {
        throw Error("-ngl finds the device {} before and {} after; name one with --device",
                    old_rig.target.device, new_rig.target.device);
    }
    // A type that only one side has is still a type.
    Options options = stopping_early(request);
    for (const Rig* rig : {&old_rig, &new_rig}) {
        std::ranges::copy(rig->offer.names(), std::back_inserter(options.other_types));
    }
    Measurement before(old_rig, options, nullptr);
    Measurement after(new_rig, options, &before.run());
    before.measure(known);
    after.measure(known);
    after.report_faults();
    settle(before.run(), &before, after);
    time_if_asked(request, &before, after);
    if (old_build.sha256 == new_build.sha256) {
        after.run().warnings.emplace_back(
            "--before and --after have the same libraries and headers");
    }
    const Diff diff = conclude(request, &before.run(), after.run(),
                               "compare" + path_flag("before", request.before) +
                                   path_flag("before-headers", request.before_headers) +
                                   path_flag("after", new_build.root) + selection_flags(request));
    return explained(diff, request, before.run(), after);
}

Diff eval_command(const Request& given) {
    Request request = given;
    const fs::path kld_target = take_kld_target(request);
    const Options& options = request.options;
    if (options.corpora.empty() && options.kld_base.empty() &&
        std::ranges::all_of(options.quizzes,
                            [](const auto& quiz) { return quiz.second.file.empty(); })) {
        throw Error(
            "eval needs something to score: --corpus, --hellaswag, --winogrande or a base file");
    }
    check_out(request);
    const std::optional<Run> baseline =
        request.baseline.empty() ? std::nullopt : std::optional(load_run(request.baseline));
    const Rig rig(find_build(request.build, request.headers), options);
    Measurement measurement(rig, options, nullptr);
    if (baseline) {
        require_comparable(*baseline, measurement.run());
    }
    if (!kld_target.empty() && !measurement.cases().empty()) {
        write_kld_base(rig, measurement.subject(measurement.cases().front().task.id), kld_target);
    }
    measurement.measure({});
    time_if_asked(request, nullptr, measurement);
    return conclude(request, baseline ? &*baseline : nullptr, measurement.run(),
                    "eval" + measuring_flags(request) + path_flag("baseline", request.baseline));
}

Diff explain_command(const Request& request) {
    Request narrowed = request;
    narrowed.options.filters = {request.word};
    return request.before.empty() ? check_command(narrowed) : compare_command(narrowed);
}

}  // namespace quantgate
