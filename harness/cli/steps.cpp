#include "harness/cli/steps.h"

#include <algorithm>

#include "base/command.h"
#include "base/error.h"
#include "base/text.h"
#include "harness/cli/baselines.h"
#include "harness/cli/stored.h"
#include "harness/run/follow_up.h"
#include "harness/run/speed.h"

namespace quantgate {

Run known_faults(const Request& request, const TestedBuild& build) {
    Run known = choose_baseline(request.baseline, build).run;
    if (request.baseline.empty() && !own_baseline({}).empty()) {
        known.results.merge(nearest_shipped(build).run.results);
    }
    return known;
}

DiffOptions options_for(const Request& request, const TestedBuild& build,
                        const std::string& command, bool same_version) {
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

Diff with_explanation(Diff diff, const Request& request, const Run& before, Measurement& after) {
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

void time_if_asked(const Request& request, Measurement* before, Measurement& after) {
    if (request.speed_gate && after.build().target().emulated()) {
        throw Error("--speed-gate needs a real CPU, and this one is emulated");
    }
    if (request.speed || request.speed_gate) {
        measure_speed(before, after,
                      request.speed_gate ? std::optional(*request.speed_gate / 100) : std::nullopt);
    }
}

Suite suite_of(const MeasureOptions& options) {
    Suite suite = configure_suite(options.suite, options.models, options.decode, options.reference,
                                  options.search);
    const auto keep = [&](const char* family, auto& part) {
        if (!options.families.empty() && !options.families.contains(family)) {
            part = {};
        }
    };
    keep("quantizers", suite.quantizers);
    keep("kernels", suite.kernels);
    keep("files", suite.files);
    keep("architectures", suite.architectures);
    keep("models", suite.models);
    keep("search", suite.search);
    return suite;
}

}  // namespace quantgate
