#include "harness/workflow/commands.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "harness/checks/models/keeping.h"
#include "harness/checks/reproducers.h"
#include "harness/record/faults.h"
#include "harness/record/protocols.h"
#include "harness/store/store.h"
#include "harness/workflow/baselines.h"
#include "harness/workflow/branch.h"
#include "harness/workflow/comparison.h"
#include "harness/workflow/explanation.h"
#include "harness/workflow/further_chunks.h"
#include "harness/workflow/served.h"
#include "harness/workflow/steps.h"
#include "harness/workflow/stored.h"

namespace quantgate {
namespace {

/// Refuses before any time is spent.
void require_overlap(const Run& baseline, const Run& run) {
    require_comparable(baseline, run);
    if (const std::string why = why_no_overlap(baseline, run); !why.empty()) {
        throw Error("{}", why);
    }
}

/// Settles which way --kl-divergence-base goes. Returns the file to write, if any.
fs::path take_kld_target(MeasureOptions& options, bool reading) {
    if (reading && !options.models.model.empty()) {
        throw Error("--reference and --kl-divergence each give the reference; drop one");
    }
    if (reading || options.reference.kld_base.empty()) {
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

Evidence run_command(const Request& request) {
    require_a_named_build(request.build);
    check_out(request.out, request.baseline);
    const TestedBuild build = open_build(request.build, request.options);
    const Run known = known_faults(request.baseline, build);
    const std::optional<Run> named =
        request.baseline.empty() ? std::nullopt : std::optional(load_run(request.baseline));
    // A stored run is a baseline to be, which must have all the chunks that a doubt may need.
    Measurement measurement(
        build, suite_of(request.options), request.options.selection,
        std::max(depth_of(request.options), request.out.empty() ? Depth::protocol : Depth::budget),
        named ? &*named : nullptr);
    measurement.require_each_selects();
    if (!request.kept_files.empty()) {
        require_room_for_files(measurement, request.kept_files);
    }
    measurement.measure(known);
    if (!request.kept_files.empty()) {
        keep_files(measurement, request.kept_files);
    }
    write_reproducers(measurement, request.options.valgrind);
    time_if_asked(request.options, nullptr, measurement);
    Run& run = measurement.run();
    return conclude(measuring_flags(request.options, request.build), request.out,
                    compare_runs(nullptr, run,
                                 diff_options(request.criteria, "run",
                                              measuring_flags(request.options, request.build))),
                    run);
}

Evidence check_command(const Request& request) {
    require_a_named_build(request.build);
    check_out(request.out, request.baseline);
    const TestedBuild build = open_build(request.build, request.options);
    ChosenBaseline chosen = choose_baseline(request.baseline, build);
    Run& baseline = chosen.run;
    Measurement measurement(build, suite_of(request.options), request.options.selection,
                            depth_of(request.options), &baseline);
    measurement.require_each_selects();
    Run& run = measurement.run();
    if (request.baseline.empty() && !own_baseline({}).empty()) {
        std::vector<CaseId> ids;
        std::ranges::transform(measurement.cases(), std::back_inserter(ids),
                               [](const Case& c) { return c.task.id; });
        fill_from_shipped(baseline, build, ids, run);
    }
    require_overlap(baseline, run);
    const Run known = known_faults(request.baseline, build);
    measurement.measure(known);
    narrow_calls(known, baseline);
    // A baseline lacks the cases that came after it. Where no shipped list tells of their faults,
    // only its own build vouches for them.
    mark_inherited(baseline, run,
                   !shipped_for(build) &&
                       field_of(baseline.provenance, "build") == build.target().build.sha256);
    write_reproducers(measurement, request.options.valgrind);
    add_chunks_until_decided(baseline, nullptr, measurement);
    time_if_asked(request.options, nullptr, measurement);
    DiffOptions judging = options_for(
        request.criteria, build, "check",
        measuring_flags(request.options, request.build) + path_flag("baseline", request.baseline),
        chosen.fits);
    if (!chosen.fits) {
        judging.across_versions = "quantgate compare --before BUILD_WITHOUT_IT" +
                                  path_flag("after", build.target().build.root);
        baseline.provenance[kOfAnotherVersion] = "yes";
    }
    return conclude(measuring_flags(request.options, request.build), request.out,
                    with_explanation(compare_runs(&baseline, run, judging), request.word, baseline,
                                     measurement),
                    run);
}

Evidence compare_command(const Request& request) {
    if (!request.source.repository.empty() || !request.source.cmake_arguments.empty() ||
        request.source.cpus != SourceOptions().cpus ||
        !(fs::is_directory(request.before.folder) && fs::is_directory(request.build.folder))) {
        return compare_revisions_command(request);
    }
    check_out(request.out, request.baseline);
    const Build before =
        find_build(request.before.folder,
                   request.before.headers.empty() ? request.build.headers : request.before.headers);
    const Build after = find_build(request.build.folder, request.build.headers);
    const Sides opened = open_sides(before, after, request.options);
    Comparison comparison(request.options, request.baseline, opened,
                          {.criteria = &request.criteria});
    if (before.sha256 == after.sha256) {
        comparison.after().run().warnings.emplace_back(
            "--before and --after have the same libraries and headers");
    }
    const std::string sides = path_flag("before", request.before.folder) +
                              path_flag("before-headers", request.before.headers) +
                              path_flag("after", after.root);
    return conclude(
        measuring_flags(request.options, request.build), request.out,
        comparison.explained(comparison.judge(request.criteria, sides, request.build.headers),
                             request.word),
        comparison.after().run());
}

Evidence eval_command(const Request& given) {
    if (!given.options.server.url.empty()) {
        return served_command(given);
    }
    if (given.options.models.uploads.empty()) {
        throw Error("eval needs files to score with -m, or a --server");
    }
    Request request = given;
    const fs::path kld_target = take_kld_target(request.options, request.kld_reading);
    const MeasureOptions& options = request.options;
    if (options.models.corpora.empty() && options.models.text_model.empty() &&
        options.reference.kld_base.empty() &&
        std::ranges::all_of(options.models.benchmarks,
                            [](const auto& benchmark) { return benchmark.second.file.empty(); })) {
        throw Error("eval needs something to score: --corpus, --hellaswag, --winogrande or a base "
                    "file. A vision projector needs its --text-model");
    }
    check_out(request.out, request.baseline);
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
        require_overlap(*baseline, measurement.run());
    }
    if (!kld_target.empty() && !measurement.cases().empty()) {
        measurement.model(measurement.cases().front().task.id).write_kld_base(kld_target);
    }
    measurement.measure({});
    mark_inherited(baseline.value_or(Run()), measurement.run());
    time_if_asked(request.options, nullptr, measurement);
    const DiffOptions judging = diff_options(
        request.criteria, "eval",
        measuring_flags(request.options, request.build) + path_flag("baseline", request.baseline));
    Evidence evidence = compare_runs(baseline ? &*baseline : nullptr, measurement.run(), judging);
    if (fs::is_regular_file(request.word) && !evidence.cases.empty()) {
        request.word = evidence.cases.front().result.id;
    }
    return conclude(
        measuring_flags(request.options, request.build), request.out,
        with_explanation(std::move(evidence), request.word, baseline.value_or(Run()), measurement),
        measurement.run());
}

Evidence explain_command(const Request& request) {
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
        const CaseId other(filter);
        return other.family() != Family::models ||
               other.within_scope() != CaseId(request.word).within_scope();
    });
    filters.push_back(request.word);
    if (request.before.folder.empty()) {
        return check_command(narrowed);
    }
    if (request.build.folder.empty() && fs::is_directory(request.before.folder) &&
        request.source.repository.empty()) {
        require_a_named_build(request.build);
        narrowed.build.folder = find_build({}).root;
    }
    return compare_command(narrowed);
}

}  // namespace quantgate
