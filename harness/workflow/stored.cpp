#include "harness/workflow/stored.h"

#include "base/error.h"
#include "base/text.h"
#include "harness/judge/conclusive.h"
#include "harness/record/faults.h"
#include "harness/record/protocols.h"
#include "harness/store/accept.h"
#include "harness/store/chronology.h"
#include "harness/store/import.h"
#include "harness/store/merge.h"
#include "harness/store/store.h"
#include "harness/workflow/baselines.h"
#include "harness/workflow/privacy.h"

namespace quantgate {
namespace {

/// Judges a run that was measured earlier.
Evidence judge_stored(const Request& request, const Run* before, const Run& after,
                      bool as_measured = false) {
    const std::string suite = Fields(after.provenance)["suite"];
    const std::string command = suite == "eval" ? "eval" : before != nullptr ? "check" : "run";
    DiffOptions options = diff_options(
        request,
        suite == "import" && before == nullptr
            ? "report " + shell_word(fs::absolute(request.run).string())
        : suite == "import"
            ? fmt::format("diff {} {}", shell_word(fs::absolute(request.baseline).string()),
                          shell_word(fs::absolute(request.run).string()))
            : fmt::format("{}{}{}{}", command, after.arguments.empty() ? "" : " ",
                          local_arguments(after), path_flag("baseline", request.baseline)));
    options.unselected = request.run.empty() ? Unselected::omit : Unselected::list;
    options.filters = request.options.selection.filters;
    options.as_measured = as_measured;
    if (as_measured && before != nullptr && before->provenance.contains(kOfAnotherVersion)) {
        options.across_versions = "quantgate compare";
    }
    return compare_runs(before, after, options);
}

/// What a shard's cases were held against.
Run side_before(const Evidence& evidence, const Run& shard) {
    Run before{.provenance = evidence.baseline_provenance,
               .protocols = evidence.baseline_protocols};
    for (const JudgedCase& judged : evidence.cases) {
        if (judged.before && judged.result.id.cpu().empty() &&
            (shard.results.contains(judged.result.id) || is_loss(judged.outcome))) {
            before.results[judged.result.id] = *judged.before;
        }
    }
    return before;
}

}  // namespace

Evidence store_judged(const Request& request, Evidence evidence, Run& run) {
    if (request.out.empty() || (evidence.grounds == Grounds::none &&
                                std::ranges::none_of(evidence.cases, &JudgedCase::fails))) {
        return evidence;
    }
    run.verdict = verdict_of(decide(evidence));
    for (const JudgedCase& judged : evidence.cases) {
        if (const auto own = run.results.find(judged.result.id); judged.outcome == Outcome::known &&
                                                                 own != run.results.end() &&
                                                                 own->second.reason.empty()) {
            own->second.reason = kInherited;
        }
    }
    if (run.selection.shards > 0 && !evidence.baseline_provenance.empty() &&
        evidence.grounds != Grounds::no_code) {
        attach_baseline(Redactor(Audience::anyone, run.arguments)(side_before(evidence, run)), run);
    }
    save_run(shareable(run), request.out);
    return evidence;
}

void check_out(const Request& request) {
    if (request.out.empty()) {
        return;
    }
    check_destination(request.out);
    const fs::path baseline = own_baseline(request.baseline);
    const auto is_accepted = [&] {
        std::error_code ignored;
        return fs::equivalent(request.out, baseline, ignored) || is_baseline(load_run(request.out));
    };
    if (is_run(request.out) && is_accepted()) {
        throw Error("--out {} is a baseline, which only 'quantgate accept' may change",
                    request.out.string());
    }
}

DiffOptions diff_options(const Request& request, const std::string& command) {
    return {.strict = request.strict,
            .max_kld = request.max_kld,
            .expectations = request.expectations,
            .replay = "quantgate " + command + (request.strict ? " --strict" : "") +
                      (request.max_kld ? fmt::format(" --max-kld {}", *request.max_kld) : "")};
}

Evidence diff_command(const Request& request) {
    Run before = load_run(request.baseline);
    const Run after = load_run(request.run);
    const std::string setting = adopt_setting(before, after);
    Evidence evidence = judge_stored(request, &before, after);
    if (!(evidence.setting = setting).empty()) {
        evidence.warnings.insert(
            evidence.warnings.begin(),
            fmt::format("the changes are the cost of {}, in which alone the runs differ", setting));
    }
    if (const std::string why = lost_verdict(evidence, after); !why.empty()) {
        evidence.unchecked.push_back({kWholeRun, why});
    }
    return evidence;
}

Evidence report_command(const Request& request) {
    const Run run = load_run(request.run);
    Evidence evidence = judge_stored(request, nullptr, run);
    evidence.command = command_to_repeat(run);
    return evidence;
}

Evidence import_command(const Request& request) {
    check_out(request);
    const MeasureOptions& options = request.options;
    Fields stated;
    std::string command = "import";
    for (const auto& [field, flag, number] : {std::tuple{"context", "ctx", options.models.context},
                                              {"chunks", "chunks", options.models.chunks}}) {
        if (number > 0) {
            command += fmt::format(" --{} {}", flag, stated[field] = std::to_string(number));
        }
    }
    command += (options.models.text.encoding.empty()
                    ? ""
                    : " --encoding " + shell_word(options.models.text.encoding)) +
               (request.name.empty() ? "" : " --name " + shell_word(request.name));
    for (const std::string& column : request.columns) {
        command += " --column " + shell_word(column);
    }
    for (const fs::path& file : request.inputs) {
        command += " " + shell_word(fs::absolute(file).string());
    }
    Run run = import_files(request.inputs, options.models.text, stated, request.name,
                           named_columns(request.columns));
    DiffOptions judging = diff_options(request, command);
    judging.filters = options.selection.filters;
    if (!request.date.empty()) {
        parse_date(request.date, "--date");
        run.provenance["measured"] = request.date;
    }
    return store_judged(request, compare_runs(nullptr, run, judging), run);
}

Evidence merge_command(const Request& request) {
    check_out(request);
    std::vector<std::pair<std::string, Run>> shards;
    std::vector<std::optional<Run>> sides_before;
    for (const fs::path& folder : request.inputs) {
        sides_before.push_back(load_attached_baseline(
            folder, shards.emplace_back(folder.string(), load_run(folder)).second));
    }
    Run run = merge_shards(shards);
    const std::optional<Run> baseline =
        request.baseline.empty() ? merge_baselines(sides_before) : load_run(request.baseline);
    Evidence evidence =
        judge_stored(request, baseline ? &*baseline : nullptr, run, request.baseline.empty());
    std::ranges::copy(run.verdict.expected, std::back_inserter(evidence.expectations));
    return store_judged(request, std::move(evidence), run);
}

History read_history(const fs::path& folder) {
    const Series series = find_series(folder);
    History history;
    for (const fs::path& path : series.runs) {
        history.add(path.filename().string(), load_run(path));
    }
    if (!series.note.empty()) {
        history.notes.push_back(series.note);
    }
    if (const std::string why = history.verdict().inconclusive(); !why.empty()) {
        throw Error("{}", why);
    }
    return history;
}

std::string accept_command(const Request& request) {
    const fs::path folder = request.baseline.empty() ? "baselines" : request.baseline;
    const Run run = narrow(shareable(load_run(request.run)), request.options.selection.filters);
    const Run baseline =
        update_run(folder, run, [&](const Run& old) { return accept(old, run, request.known); });
    return fmt::format("accepted {} cases; {} now has {}\n", run.results.size(), folder.string(),
                       baseline.results.size());
}

}  // namespace quantgate
