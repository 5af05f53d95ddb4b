#include "harness/workflow/branch.h"

#include <algorithm>

#include "base/machine.h"
#include "base/text.h"
#include "harness/checks/speed.h"
#include "harness/judge/joining.h"
#include "harness/judge/source_gaps.h"
#include "harness/source/backends.h"
#include "harness/workflow/change_coverage.h"
#include "harness/workflow/comparison.h"
#include "harness/workflow/cuda.h"
#include "harness/workflow/other_cpus.h"
#include "harness/workflow/reach.h"
#include "harness/workflow/steps.h"
#include "harness/workflow/stored.h"
#include "harness/workflow/vulkan.h"

namespace quantgate {
namespace {

/// The options, for all of the suite but those families.
MeasureOptions without(const std::set<Family>& families, MeasureOptions options) {
    for (const FamilyEntry& entry : kFamilies) {
        if (!families.empty() && !families.contains(entry.family)) {
            options.families.insert(entry.family);
        }
    }
    return options;
}

void note_spared(Comparison& comparison, const std::set<Family>& left_out, Evidence& evidence) {
    const std::set<CaseId> reached = comparison.reached();
    if (const auto spared = std::ranges::count_if(comparison.after().run().results,
                                                  [&](const auto& entry) {
                                                      return entry.second.measured() &&
                                                             !reached.contains(entry.first);
                                                  });
        spared > 0) {
        evidence.local_notes.push_back(fmt::format(
            "the change does not reach {} of the cases, so their earlier results stand", spared));
    }
    std::vector<std::string> names;
    std::ranges::transform(left_out, std::back_inserter(names),
                           [](Family one) { return name_of(one); });
    if (!names.empty()) {
        evidence.local_notes.push_back(
            fmt::format("these suites use no library that changed, and did not run: {}",
                        fmt::join(names, ", ")));
    }
}

/// `command` compares the same revisions, with no selection.
std::string remedy_for(const ChangedFile& file, const MeasureOptions& options,
                       const std::string& command) {
    if (is_of_vulkan(file.path) && file.uncounted.empty() &&
        (file.executed.empty() || !file.not_executed.empty())) {
        return vulkan_remedy(file, command);
    }
    const bool narrowed = is_narrowed(options);
    const OptionalBackend* named =
        file.not_compiled.empty() || !file.not_executed.empty()
            ? nullptr
            : optional_backend_named(file.not_compiled.begin()->first.condition);
    const OptionalBackend* backend = named != nullptr ? named : optional_backend_of(file.path);
    const std::string flags =
        backend != nullptr && !backend->flags.empty() ? " " + backend->flags : "";
    if (named != nullptr && flags.empty() && !named->is_a_cpu()) {
        return fmt::format("quantgate cannot run {}. Test it with llama.cpp's test-backend-ops, "
                           "and add --expect {}",
                           named->name, shell_word(file.path));
    }
    if (!file.built && (!file.uncounted.empty() || (!narrowed && !file.not_executed.empty()))) {
        return "Make a file with each side's tools, and run: quantgate eval --reference MODEL "
               "--quant BEFORE AFTER --corpus TEXT";
    }
    if (!file.not_executed.empty()) {
        return "Run: " + command + (!flags.empty() ? flags : narrowed ? "" : " --suite nightly");
    }
    for (const auto& [why, lines] : file.not_compiled) {
        return why.condition == kWithAssertions
                   ? "Run: " + command +
                         " --cmake -DCMAKE_C_FLAGS_RELEASE=-O2 --cmake "
                         "-DCMAKE_CXX_FLAGS_RELEASE=-O2"
                   : fmt::format("On a machine with {}, run: {}{}", why.condition, command, flags);
    }
    return "";
}

/// Builds both sides. For a change to Vulkan, it settles the device too.
Sides build_sides(SourceBuilds& builds, const Revision& before, const Revision& after,
                  const ChangeText& text, MeasureOptions& options) {
    const bool on_vulkan = goes_to_vulkan(text, options.worker);
    if (on_vulkan) {
        builds.prepend(vulkan_arguments());
    }
    const Build old_libraries = builds.build(before, "before");
    const Build libraries = builds.build(after, "after");
    if (on_vulkan && options.worker.device.empty()) {
        options.worker.device = vulkan_device(open_build(libraries, options));
    }
    return open_sides(old_libraries, libraries, options);
}

/// For a change from which no library or tool is made. Its run has no cases.
Evidence unbuilt(const MeasureOptions& options, const Criteria& criteria, const fs::path& out,
                 const ChangeText& text, const Fields& before, const Revision& after) {
    SourceChange change{text.uncounted, text.unrelated};
    std::vector<std::string> paths = text.unrelated;
    for (ChangedFile& file : change.files) {
        file.remedy = remedy_for(file, options, "");
        paths.push_back(file.path);
    }
    Run run{.provenance = {{"commit", after.commit.id + (after.edited ? "-dirty" : "")},
                           {"date", timestamp()}},
            .selection = {.shard = options.selection.shard, .shards = options.selection.shards},
            .warnings = {fmt::format("nothing was built or measured, as no library or tool is made "
                                     "from any changed file ({})",
                                     first_few(paths, 3))}};
    return store_judged(out,
                        {.grounds = Grounds::no_code,
                         .expectations = criteria.expectations,
                         .provenance = run.provenance,
                         .baseline_provenance = before,
                         .warnings = run.warnings,
                         .source_change = change},
                        run);
}

}  // namespace

Evidence compare_revisions_command(Request request) {
    const std::string before_name = request.before.folder.string();
    const std::string after_name = request.build.folder.string();
    if (!before_name.empty() && !after_name.empty() && request.source.repository.empty()) {
        for (const auto& [one, other] :
             {std::pair{before_name, after_name}, {after_name, before_name}}) {
            if (fs::is_directory(one) && !fs::is_directory(other)) {
                throw Error("the build {} is not a folder. If {} is a branch too, add --repo .",
                            other, one);
            }
        }
    }
    check_out(request.out, request.baseline);
    require_cpus(request.source.cpus, request.options);
    const MeasureOptions& options = request.options;
    suite_of(options);  // a mistake in it shows before anything is built
    SourceBuilds builds(request.source, request.options.cache);
    const Repository& repository = builds.repository();
    const Revision after =
        after_name.empty() ? repository.working_tree() : repository.revision(after_name);
    const Base base =
        before_name.empty() ? repository.merge_base(after) : Base{repository.revision(before_name)};
    const Revision& before = base.revision;
    Fields base_fields{{"commit", before.commit.id}};
    if (!base.branch.empty()) {
        base_fields["branch"] = base.branch;
        fmt::print(stderr, "the base is {} of {}, {} commit{} back\n", before.name(),
                   one_line(base.branch), base.distance, base.distance == 1 ? "" : "s");
    }
    if (before.tree == after.tree) {
        throw Error("there is no change to judge: {} has the files of {}. To judge the last "
                    "commit, add --before HEAD~1",
                    after_name.empty() ? "the working tree" : after_name, before.name());
    }
    const ChangeText text = read_change(repository, before, after);
    std::ranges::copy(repository.expectations(before, after),
                      std::back_inserter(request.criteria.expectations));
    if (!text.touches_libraries && text.tools.empty()) {
        return unbuilt(options, request.criteria, request.out, text, base_fields, after);
    }
    request.options.changed_tools = text.tools;
    if (!text.touches_libraries && options.suite == "quick") {
        request.options.families = {Family::tools};  // the rest would compare a build with itself
    }
    builds.include(suite_of(options).tools);

    const MeasureOptions asked = options;
    const Sides opened = build_sides(builds, before, after, text, request.options);
    Evidence deeper;
    if (const std::string only =
            narrow_for_lavapipe(text, opened.after.capabilities().types, request.options);
        !only.empty()) {
        deeper.unchecked.push_back({"others",
                                    {"not run", options.worker.device + " ran only " + only},
                                    Effect::worth_knowing});
    }
    const bool follows_reach = text.touches_libraries && !is_narrowed(options);
    const bool wants_all = asks_for_speed(options) || !request.out.empty();
    const std::set<Family> left_out =
        follows_reach && !wants_all ? out_of_reach(text, opened) : std::set<Family>();
    const MeasureOptions within_reach = without(left_out, options);
    Comparison comparison(within_reach, request.baseline, opened,
                          {.criteria = &request.criteria, .change = &text});
    const std::string sides =
        source_flags(request.source) + fmt::format(" --before {:.12}", before.commit.id) +
        (after_name.empty() ? "" : fmt::format(" --after {:.12}", after.commit.id));
    const Evidence so_far = comparison.judge(request.criteria, sides);
    if (follows_reach && !(so_far.has_failure() && decide(so_far).has_failure())) {
        for (const MeasureOptions& part :
             nightly_parts(so_far, comparison.reached(), options, opened)) {
            add_cases(Comparison(part, request.baseline, opened)
                          .judge({.strict = request.criteria.strict}, sides),
                      deeper);
        }
        // The quick suite's cases are the grounds for a verdict.
        std::erase_if(deeper.unchecked, [](const Unchecked& gap) { return gap.id == kWholeRun; });
    }
    const bool failed = so_far.has_failure() || deeper.has_failure();
    SourceChange change = trace_change(
        text, builds, after, comparison,
        {suite_of(within_reach), options.selection, options.worker, options.cache, failed});
    // The comment for a pull request has the presets' speeds too. A failure waits for no timing.
    if (text.touches_libraries && !asks_for_speed(options)) {
        const std::vector<std::string> timings =
            timings_for(so_far, change, request.report.format == "md");
        if (!timings.empty() && !failed) {
            measure_speed(&comparison.before(), comparison.after(), std::nullopt, timings);
        }
    }
    Evidence evidence =
        comparison.explained(comparison.judge(request.criteria, sides), request.word);
    const Branch branch{builds,           before,           after,   text, sides, asked,
                        request.criteria, request.baseline, left_out};
    const std::string obstacle = compare_other_cpus(request.source.cpus, branch, change, evidence);
    compare_vulkan_paths(branch, opened, change, evidence);
    compile_cuda(branch, change, evidence);
    for (ChangedFile& file : change.files) {
        const bool for_a_cpu =
            !obstacle.empty() && !file.not_compiled.empty() &&
            (optional_backend_of(file.path) == nullptr || contains(file.path, "/arch/"));
        file.remedy = for_a_cpu ? obstacle : remedy_for(file, options, "quantgate compare" + sides);
    }
    add_cases(std::move(deeper), evidence);
    note_spared(comparison, left_out, evidence);
    evidence.source_change = std::move(change);
    evidence.baseline_provenance.merge(base_fields);
    comparison.after().run().arguments =
        trim(selection_flags(request.options, request.build.headers));
    return store_judged(request.out, std::move(evidence), comparison.after().run());
}

}  // namespace quantgate
