#include "harness/cli/commands.h"

#include <algorithm>
#include <utility>

#include "base/command.h"
#include "base/error.h"
#include "base/text.h"
#include "harness/cli/baselines.h"
#include "harness/cli/stored.h"
#include "harness/record/protocols.h"
#include "harness/run/follow_up.h"
#include "harness/run/speed.h"
#include "harness/store/store.h"

namespace quantgate {
namespace {

/// Commands that judge no baseline still take its word on which faults are known.
Run known_faults(const Request& request, const TestedBuild& build) {
    Run known = choose_baseline(request.baseline, build).run;
    if (request.baseline.empty() && !own_baseline({}).empty()) {
        known.results.merge(nearest_shipped(build).run.results);
    }
    return known;
}

DiffOptions options_for(const Request& request, const TestedBuild& build,
                        const std::string& command, bool same_version = true) {
    DiffOptions options = diff_options(request, command);
    std::set<std::string> names = {kReference, "tokenizer"};
    std::ranges::transform(build.capabilities().names(), std::inserter(names, names.end()), lower);
    if (request.report.bisect) {
        options.existing_types = names;
    }
    if (request.report.bisect || !same_version) {
        options.types_across_versions = names;
    }
    return options;
}

Diff conclude(const Request& request, Diff diff, Run& run) {
    run.arguments = trim(measuring_flags(request));
    return store_judged(request, std::move(diff), run);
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
        diff.explanation = explain(after, before, *judged);
    }
    return diff;
}

Depth depth_of(const Request& request) {
    return request.options.full ? Depth::budget : Depth::protocol;
}

void require_valgrind(const MeasureOptions& options) {
    if (options.valgrind && run_program({"valgrind", "--version"}).status != 0) {
        throw Error("--valgrind needs valgrind, which is not installed");
    }
}

void time_if_asked(const Request& request, Measurement* before, Measurement& after) {
    if (request.speed || request.speed_gate) {
        measure_speed(before, after,
                      request.speed_gate ? std::optional(*request.speed_gate / 100) : std::nullopt);
    }
}

/// Settles which way --kl-divergence-base goes. Returns the file to write, if any.
fs::path take_kld_target(Request& request) {
    MeasureOptions& options = request.options;
    if (request.kld_reading && !options.models.model.empty()) {
        throw Error("--reference and --kl-divergence each give the reference; drop one");
    }
    if (request.kld_reading || options.reference.kld_base.empty()) {
        return {};
    }
    if (fs::exists(options.reference.kld_base)) {
        throw Error(
            "{} exists already; add --kl-divergence to read it, or remove it to write it anew",
            options.reference.kld_base.string());
    }
    if (options.models.corpora.size() != 1 ||
        (options.models.model.empty() && options.models.uploads.size() != 1)) {
        throw Error("a base file is written for one corpus, from --reference or from a single -m");
    }
    options.models.model = options.models.model.empty() ? fs::path(options.models.uploads.front())
                                                        : options.models.model;
    return std::exchange(options.reference.kld_base, {});
}

}  // namespace

TestedBuild open_build(const BuildPaths& paths, const MeasureOptions& options) {
    require_valgrind(options);
    return {find_build(paths.folder, paths.headers), options.worker, options.cache,
            options.decode.device_layers.value_or(0) != 0};
}

Suite suite_of(const MeasureOptions& options) {
    return configure_suite(options.suite, options.models, options.decode, options.reference,
                           options.search);
}

Diff run_command(const Request& request) {
    check_out(request);
    const TestedBuild build = open_build(request.build, request.options);
    const Run known = known_faults(request, build);
    Measurement measurement(build, suite_of(request.options), request.options.selection,
                            depth_of(request), request.baseline.empty() ? nullptr : &known);
    measurement.require_each_selects();
    measurement.measure(known);
    write_reproducers(measurement, request.options.valgrind);
    time_if_asked(request, nullptr, measurement);
    Run& run = measurement.run();
    return conclude(
        request, diff_runs(nullptr, run, diff_options(request, "run" + measuring_flags(request))),
        run);
}

Diff check_command(const Request& request) {
    check_out(request);
    const TestedBuild build = open_build(request.build, request.options);
    ChosenBaseline chosen = choose_baseline(request.baseline, build);
    Run& baseline = chosen.run;
    Measurement measurement(build, suite_of(request.options), request.options.selection,
                            depth_of(request), &baseline);
    measurement.require_each_selects();
    Run& run = measurement.run();
    if (request.baseline.empty() && !own_baseline({}).empty()) {
        std::vector<std::string> ids;
        std::ranges::transform(measurement.cases(), std::back_inserter(ids),
                               [](const Case& c) { return c.task.id; });
        fill_from_shipped(baseline, build, ids, run);
    }
    if (!run.protocols.empty()) {
        require_comparable(baseline, run);
    }
    measurement.measure(baseline);
    write_reproducers(measurement, request.options.valgrind);
    settle(baseline, nullptr, measurement);
    time_if_asked(request, nullptr, measurement);
    Diff diff = diff_runs(
        &baseline, run,
        options_for(request, build,
                    "check" + measuring_flags(request) + path_flag("baseline", request.baseline),
                    chosen.fits));
    diff = explained(std::move(diff), request, baseline, measurement);
    allow_for_version(chosen,
                      "quantgate compare --before BUILD_WITHOUT_IT" +
                          path_flag("after", build.target().build.root),
                      diff);
    return conclude(request, std::move(diff), run);
}

Diff compare_command(const Request& request) {
    check_out(request);
    const MeasureOptions& options = request.options;
    const TestedBuild old_build =
        open_build({request.before.folder, request.before.headers.empty() ? request.build.headers
                                                                          : request.before.headers},
                   options);
    const TestedBuild new_build = open_build(request.build, options);
    if (old_build.target().device != new_build.target().device) {
        throw Error("-ngl finds the device {} before and {} after; name one with --device",
                    old_build.target().device, new_build.target().device);
    }
    // A type that only one side has is still a type.
    const Suite suite = suite_of(options);
    const Depth depth = depth_of(request);
    Measurement before(old_build, suite, options.selection, depth, nullptr,
                       new_build.capabilities().names());
    Measurement after(new_build, suite, options.selection, depth, &before.run(),
                      old_build.capabilities().names());
    after.require_each_selects(&before);
    before.measure(known_faults(request, old_build));
    after.measure(known_faults(request, new_build));
    write_reproducers(after, request.options.valgrind);
    settle(before.run(), &before, after);
    time_if_asked(request, &before, after);
    if (old_build.target().build.sha256 == new_build.target().build.sha256) {
        after.run().warnings.emplace_back(
            "--before and --after have the same libraries and headers");
    }
    DiffOptions judging = options_for(request, new_build,
                                      "compare" + path_flag("before", request.before.folder) +
                                          path_flag("before-headers", request.before.headers) +
                                          path_flag("after", new_build.target().build.root) +
                                          selection_flags(request));
    judging.one_machine = true;
    return conclude(
        request,
        explained(diff_runs(&before.run(), after.run(), judging), request, before.run(), after),
        after.run());
}

Diff eval_command(const Request& given) {
    Request request = given;
    const fs::path kld_target = take_kld_target(request);
    const MeasureOptions& options = request.options;
    if (options.models.corpora.empty() && options.reference.kld_base.empty() &&
        std::ranges::all_of(options.models.benchmarks,
                            [](const auto& benchmark) { return benchmark.second.file.empty(); })) {
        throw Error(
            "eval needs something to score: --corpus, --hellaswag, --winogrande or a base file");
    }
    check_out(request);
    const std::optional<Run> baseline =
        request.baseline.empty() ? std::nullopt : std::optional(load_run(request.baseline));
    const TestedBuild build = open_build(request.build, request.options);
    Measurement measurement(build, suite_of(options), options.selection, Depth::protocol,
                            baseline ? &*baseline : nullptr);
    measurement.require_each_selects();
    if (baseline) {
        require_comparable(*baseline, measurement.run());
    }
    if (!kld_target.empty() && !measurement.cases().empty()) {
        measurement.model(measurement.cases().front().task.id).write_kld_base(kld_target);
    }
    measurement.measure({});
    time_if_asked(request, nullptr, measurement);
    const DiffOptions judging = diff_options(
        request, "eval" + measuring_flags(request) + path_flag("baseline", request.baseline));
    return conclude(request, diff_runs(baseline ? &*baseline : nullptr, measurement.run(), judging),
                    measurement.run());
}

Diff explain_command(const Request& request) {
    Request narrowed = request;
    narrowed.options.selection.filters = {request.word};
    return request.before.folder.empty() ? check_command(narrowed) : compare_command(narrowed);
}

}  // namespace quantgate
