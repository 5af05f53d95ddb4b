#include "harness/workflow/steps.h"

#include <algorithm>

#include "base/command.h"
#include "base/error.h"
#include "base/text.h"
#include "harness/checks/speed.h"
#include "harness/config/selection.h"
#include "harness/workflow/stored.h"

namespace quantgate {

DiffOptions options_for(const Criteria& criteria, const TestedBuild& build,
                        const std::string& command, const std::string& flags, bool same_version) {
    DiffOptions options = diff_options(criteria, command, flags);
    std::set<std::string> names = {kReference, "tokenizer"};
    std::ranges::transform(build.capabilities().names(), std::inserter(names, names.end()), lower);
    if (criteria.bisect) {
        options.existing_types = names;
    }
    if (criteria.bisect || !same_version) {
        options.types_across_versions = names;
    }
    return options;
}

Depth depth_of(const MeasureOptions& options) {
    return options.full ? Depth::full : Depth::protocol;
}

TestedBuild open_build(const Build& build, const MeasureOptions& options) {
    if (options.valgrind && (!build.cross.processor.empty() || build.is_for_windows())) {
        throw Error("--valgrind cannot run a build for {}",
                    build.is_for_windows() ? "Windows" : build.cross.processor);
    }
    if (options.valgrind && run_program({"valgrind", "--version"}).status != 0) {
        throw Error("--valgrind needs valgrind, which is not installed");
    }
    return {build, options.worker, options.cache, options.decode.device_layers.value_or(0) != 0};
}

TestedBuild open_build(const BuildPaths& paths, const MeasureOptions& options) {
    return open_build(find_build(paths.folder, paths.headers), options);
}

void require_a_named_build(const BuildPaths& paths) {
    for (fs::path folder = fs::current_path(); paths.folder.empty() && folder.has_relative_path();
         folder = folder.parent_path()) {
        if (fs::exists(folder / "include/llama.h") && fs::exists(folder / "CMakeLists.txt")) {
            throw Error("this is a llama.cpp checkout, and the default build is not made from it. "
                        "Run 'quantgate compare' "
                        "to judge your change, or name your build, as in --build build");
        }
    }
}

bool is_narrowed(const MeasureOptions& options) {
    const SelectionOptions& selection = options.selection;
    return options.suite != "quick" || !selection.types.empty() || !selection.filters.empty() ||
           !selection.group.empty() || selection.shards > 0;
}

bool asks_for_speed(const MeasureOptions& options) {
    return options.speed || options.speed_gate || !speed_filters(options.selection).empty();
}

void time_if_asked(const MeasureOptions& options, Measurement* before, Measurement& after) {
    if (options.speed_gate && after.build().target().emulated()) {
        throw Error("--speed-gate needs a real CPU, and this one is emulated");
    }
    if (asks_for_speed(options)) {
        measure_speed(before, after,
                      options.speed_gate ? std::optional(*options.speed_gate / 100) : std::nullopt,
                      speed_filters(options.selection));
    }
}

Suite suite_of(const MeasureOptions& options) {
    Suite suite = configure_suite(options.suite, options.models, options.decode, options.reference,
                                  options.search);
    if (suite.families.contains(Family::tools)) {
        suite.tools.insert(options.changed_tools.begin(), options.changed_tools.end());
    }
    if (!options.families.empty()) {
        std::erase_if(suite.families,
                      [&](Family family) { return !options.families.contains(family); });
        suite.models.resize(options.families.contains(Family::models) ? suite.models.size() : 0);
    }
    return suite;
}

}  // namespace quantgate
