#include "harness/cli/branch.h"

#include <algorithm>

#include "base/text.h"
#include "harness/build/source/line_status.h"
#include "harness/cli/comparison.h"
#include "harness/cli/other_cpus.h"
#include "harness/cli/steps.h"
#include "harness/cli/stored.h"
#include "harness/judge/change.h"
#include "harness/run/change_coverage.h"
#include "harness/run/speed.h"

namespace quantgate {
namespace {

/// `command` compares the same revisions, with no selection.
std::string remedy_for(const SourceChange& change, const Request& request,
                       const std::string& command) {
    const SelectionOptions& selection = request.options.selection;
    const bool narrowed = request.options.suite != "quick" || !selection.types.empty() ||
                          !selection.filters.empty() || !selection.group.empty() ||
                          selection.shards > 0;
    for (const ChangedFile& file : change.files) {
        const Part* part = part_of(file.path);
        const std::string flags = part != nullptr && !part->flags.empty() ? " " + part->flags : "";
        if (!is_library_source(file.path)) {
            return "quantgate builds no tools. Make a file with each side's, and run: quantgate "
                   "eval --reference MODEL --quant BEFORE AFTER --corpus TEXT";
        }
        if (!file.not_executed.empty()) {
            return "Run: " + command +
                   (!flags.empty() ? flags
                    : narrowed     ? ""
                                   : " --suite nightly");
        }
        for (const auto& [why, lines] : file.not_compiled) {
            return fmt::format("On a machine with {}, run: {}{}",
                               why.substr(why.starts_with("needs ") ? 6 : 21), command, flags);
        }
    }
    return "";
}

Diff untouched(const ChangeText& text, const Revision& before, const Revision& after) {
    return {.provenance = {{"commit", after.commit.id + (after.edited ? "-dirty" : "")}},
            .baseline_provenance = {{"commit", before.commit.id}},
            .warnings = {fmt::format("nothing was built or measured, as the libraries are not made "
                                     "from any changed file ({})",
                                     first_few(text.unrelated, 3))},
            .source_change = SourceChange{.unrelated = text.unrelated}};
}

}  // namespace

bool compares_revisions(const Request& request) {
    return !request.source.repository.empty() || !request.source.cmake_arguments.empty() ||
           request.source.cpus != SourceOptions().cpus ||
           !(fs::is_directory(request.before.folder) && fs::is_directory(request.build.folder));
}

Diff compare_revisions(const Request& request) {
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
    check_out(request);
    require_cpus(request);
    SourceBuilds builds(request.source, request.options.cache);
    const Repository& repository = builds.repository();
    const Revision after =
        after_name.empty() ? repository.working_tree() : repository.revision(after_name);
    const Revision before =
        before_name.empty() ? repository.merge_base(after) : repository.revision(before_name);
    if (before.tree == after.tree) {
        throw Error("there is no change to judge: {} has the files of {}. To judge the last "
                    "commit, add --before HEAD~1",
                    after_name.empty() ? "the working tree" : after_name, before.name());
    }
    const ChangeText text = read_change(repository, before, after);
    if (text.files.empty() && text.other_code.empty()) {
        return untouched(text, before, after);
    }

    const MeasureOptions& options = request.options;
    const Suite suite = suite_of(options);
    const Build old_libraries = builds.build(before, "before");
    const Build new_libraries = builds.build(after, "after");
    Comparison comparison(request, old_libraries, new_libraries);
    const std::string sides =
        source_flags(request) + fmt::format(" --before {:.12}", before.commit.id) +
        (after_name.empty() ? "" : fmt::format(" --after {:.12}", after.commit.id));
    SourceChange change = trace_change(text, builds, after, comparison.after(),
                                       {suite, options.selection, options.worker, options.cache});
    // The comment for a pull request needs speeds. Other formats are not made to wait for them.
    if (request.report.format == "md" && !request.speed && !request.speed_gate) {
        measure_speed(&comparison.before(), comparison.after(), std::nullopt,
                      types_to_time(comparison.judge(sides), change));
    }
    Diff diff = comparison.explained(comparison.judge(sides));
    const std::string obstacle =
        compare_other_cpus(request, {builds, before, after, text, sides}, change, diff);
    change.remedy =
        obstacle.empty() ? remedy_for(change, request, "quantgate compare" + sides) : obstacle;
    judge_change(std::move(change), diff);
    comparison.after().run().arguments = trim(selection_flags(request));
    return store_judged(request, std::move(diff), comparison.after().run());
}

}  // namespace quantgate
