#include "harness/cli/commands.h"

#include <fcntl.h>
#include <sys/file.h>

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "harness/baseline/accept.h"
#include "harness/baseline/store.h"
#include "harness/diff/protocols.h"
#include "harness/explain/explain.h"
#include "harness/run/measurement.h"

namespace quantgate {
namespace {

std::string flag(const char* name, const std::string& value) {
    return value.empty() ? "" : fmt::format(" --{} {}", name, shell_word(value));
}

std::string path_flag(const char* name, const fs::path& path) {
    return path.empty() ? "" : flag(name, fs::absolute(path).lexically_normal());
}

/// The options that determine a case's result, as a replay needs them.
std::string selection_flags(const Options& options) {
    const auto count = [](const char* name, int64_t value) {
        return flag(name, value > 0 ? std::to_string(value) : "");
    };
    return (fs::is_regular_file(options.suite) ? path_flag("suite", options.suite)
                                               : flag("suite", options.suite)) +
           path_flag("model", options.model) + path_flag("corpus", options.corpus) +
           path_flag("imatrix", options.imatrix) + count("ctx", options.context) +
           count("chunks", options.chunks) + count("threads", options.threads) +
           count("timeout", options.timeout) +
           flag("device", options.device == "cpu" ? "" : options.device) +
           flag("reference-logits", options.reference == "build" ? "build" : "") +
           (options.full ? " --full" : "");
}

/// All that `run` and `check` need to measure the same again.
std::string measuring_flags(const Request& request) {
    return path_flag("build", request.build) + selection_flags(request.options);
}

DiffOptions diff_options(const Request& request, const std::string& command) {
    return {.strict = request.strict,
            .replay = "quantgate " + command + (request.strict ? " --strict" : "")};
}

/// The working folder's baselines/, or else the shipped one.
fs::path baseline_folder(const Request& request) {
    return !request.baseline.empty() ? request.baseline
           : is_run("baselines")     ? "baselines"
                                     : resource_folder() / "baselines";
}

/// Commands that judge no baseline still take its word on which faults are known.
Run known_faults(const Request& request) {
    const fs::path folder = baseline_folder(request);
    return request.baseline.empty() && !is_run(folder) ? Run() : load_run(folder);
}

/// Refuses a bad --out before any time is spent.
void check_out(const Request& request) {
    if (request.out.empty()) {
        return;
    }
    check_destination(request.out);
    const fs::path baseline = baseline_folder(request);
    const auto is_baseline = [&] {
        std::error_code ignored;
        return fs::equivalent(request.out, baseline, ignored) ||
               load_run(request.out).provenance.contains("role");
    };
    if (is_run(request.out) && is_baseline()) {
        throw Error("--out {} is a baseline, which only 'quantgate accept' may change",
                    request.out.string());
    }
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
    const auto judged = std::ranges::find(diff.cases, lower(request.explain),
                                          [](const JudgedCase& c) { return lower(c.result.id); });
    if (judged == diff.cases.end() && !request.explain.empty()) {
        throw Error("'{}' is not the id of one case; ids look like models/dense/Q4_0",
                    request.explain);
    }
    if (judged != diff.cases.end() && family_of(judged->result.id) == "models" &&
        after.run().results.contains(judged->result.id)) {
        const Subject& subject = after.subject(judged->result.id);
        const bool retokenized =
            before.protocols.contains(subject.scope) &&
            tokenization_changed(before.protocols.at(subject.scope), subject.protocol);
        diff.explanation = explain(after.target(), after.offer(), subject, *judged, retokenized);
    }
    return diff;
}

}  // namespace

Diff run_command(const Request& request) {
    check_out(request);
    const Run known = known_faults(request);
    Measurement measurement(find_build(request.build), request.options,
                            request.baseline.empty() ? nullptr : &known);
    measurement.measure(known);
    measurement.report_faults();
    return conclude(request, nullptr, measurement.run(), "run" + measuring_flags(request));
}

Diff check_command(const Request& request) {
    const Run baseline = load_run(baseline_folder(request));
    check_out(request);
    Measurement measurement(find_build(request.build), request.options, &baseline);
    if (!measurement.run().protocols.empty()) {
        require_comparable(baseline, measurement.run());
    }
    measurement.measure(baseline);
    measurement.report_faults();
    settle(baseline, nullptr, measurement);
    const Diff diff =
        conclude(request, &baseline, measurement.run(),
                 "check" + measuring_flags(request) + path_flag("baseline", request.baseline));
    return explained(diff, request, baseline, measurement);
}

Diff compare_command(const Request& request) {
    check_out(request);
    const Run known = known_faults(request);
    const Build old_build = find_build(request.before);
    const Build new_build = find_build(request.build);
    // A type that only one side has is still a type.
    Options options = request.options;
    for (const Build& build : {old_build, new_build}) {
        std::ranges::copy(offered_names(build, options), std::back_inserter(options.other_types));
    }
    Measurement before(old_build, options, nullptr);
    Measurement after(new_build, options, &before.run());
    before.measure(known);
    after.measure(known);
    after.report_faults();
    settle(before.run(), &before, after);
    if (old_build.sha256 == new_build.sha256) {
        after.run().warnings.emplace_back(
            "--before and --after have the same libraries and headers");
    }
    const Diff diff =
        conclude(request, &before.run(), after.run(),
                 "compare" + path_flag("before", request.before) +
                     path_flag("after", request.build) + selection_flags(request.options));
    return explained(diff, request, before.run(), after);
}

Diff explain_command(const Request& request) {
    Request narrowed = request;
    narrowed.options.filters = {request.explain};
    return request.before.empty() ? check_command(narrowed) : compare_command(narrowed);
}

Diff diff_command(const Request& request) {
    const Run before = load_run(request.baseline);
    const Run after = load_run(request.run);
    DiffOptions options = diff_options(
        request, fmt::format("check{}{}{}", after.arguments.empty() ? "" : " ", after.arguments,
                             path_flag("baseline", request.baseline)));
    options.unselected = Unselected::list;
    return diff_runs(&before, after, options);
}

std::string accept_command(const Request& request) {
    const fs::path folder = request.baseline.empty() ? "baselines" : request.baseline;
    const Run run = narrow(load_run(request.run), request.options.filters);
    check_destination(folder);
    // Two accepts at once would lose one's cases. The lock lasts until the process ends.
    flock(open(fs::weakly_canonical(fs::absolute(folder) / "..").c_str(), O_RDONLY | O_CLOEXEC),
          LOCK_EX);
    const Run baseline = accept(is_run(folder) ? load_run(folder) : Run(), run, request.known);
    save_run(baseline, folder);
    return fmt::format("accepted {} cases; {} now has {}\n", run.results.size(), folder.string(),
                       baseline.results.size());
}

}  // namespace quantgate
