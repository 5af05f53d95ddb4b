#include "harness/cli/commands.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "harness/cli/baselines.h"
#include "harness/cli/branch.h"
#include "harness/cli/comparison.h"
#include "harness/cli/local_paths.h"
#include "harness/cli/steps.h"
#include "harness/cli/stored.h"
#include "harness/record/protocols.h"
#include "harness/run/follow_up.h"
#include "harness/store/store.h"

namespace quantgate {
namespace {

Diff conclude(const Request& request, Diff diff, Run& run) {
    run.arguments = trim(measuring_flags(request));
    diff.command = command_to_repeat(run);
    return store_judged(request, std::move(diff), run);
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
    diff = with_explanation(std::move(diff), request, baseline, measurement);
    allow_for_version(chosen,
                      "quantgate compare --before BUILD_WITHOUT_IT" +
                          path_flag("after", build.target().build.root),
                      diff);
    return conclude(request, std::move(diff), run);
}

Diff compare_command(const Request& request) {
    if (compares_revisions(request)) {
        return compare_revisions(request);
    }
    check_out(request);
    const Build before =
        find_build(request.before.folder,
                   request.before.headers.empty() ? request.build.headers : request.before.headers);
    const Build after = find_build(request.build.folder, request.build.headers);
    Comparison comparison(request, before, after);
    const std::string sides = path_flag("before", request.before.folder) +
                              path_flag("before-headers", request.before.headers) +
                              path_flag("after", after.root);
    return conclude(request, comparison.explained(comparison.judge(sides)),
                    comparison.after().run());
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
    if (const std::string slowness = build.slowness(); !slowness.empty()) {
        fmt::print(stderr, "{}\n", measurement.run().warnings.emplace_back(slowness));
    }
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
    Diff diff = diff_runs(baseline ? &*baseline : nullptr, measurement.run(), judging);
    if (fs::is_regular_file(request.word) && !diff.cases.empty()) {
        request.word = diff.cases.front().result.id;
    }
    return conclude(
        request, with_explanation(std::move(diff), request, baseline.value_or(Run()), measurement),
        measurement.run());
}

Diff explain_command(const Request& request) {
    Request narrowed = request;
    if (fs::is_regular_file(request.word)) {
        if (request.options.models.model.empty() || !request.before.folder.empty()) {
            throw Error("to explain a file, give its --reference and a --corpus, and no --before");
        }
        narrowed.options.models.uploads = {request.word};
        return eval_command(narrowed);
    }
    // The same preset of other models is kept, as the verdict is pooled with theirs.
    std::vector<std::string>& filters = narrowed.options.selection.filters;
    std::erase_if(filters, [&](const std::string& filter) {
        return !filter.starts_with("models/") || leaf_of(filter) != leaf_of(request.word);
    });
    filters.push_back(request.word);
    if (request.before.folder.empty()) {
        return check_command(narrowed);
    }
    if (request.build.folder.empty() && fs::is_directory(request.before.folder) &&
        request.source.repository.empty()) {
        narrowed.build.folder = find_build({}).root;
    }
    return compare_command(narrowed);
}

}  // namespace quantgate
