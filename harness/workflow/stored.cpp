#include "harness/workflow/stored.h"

#include "base/error.h"
#include "base/text.h"
#include "harness/judge/conclusive.h"
#include "harness/judge/pairing.h"
#include "harness/record/faults.h"
#include "harness/record/protocols.h"
#include "harness/store/chronology.h"
#include "harness/store/import.h"
#include "harness/store/merge.h"
#include "harness/store/store.h"
#include "harness/workflow/baselines.h"
#include "harness/workflow/privacy.h"

namespace quantgate {
namespace {

/// Judges a run that was measured earlier. `run` and `baseline` are the folders that the user
/// named.
Evidence judge_stored(const Criteria& criteria, const std::vector<std::string>& filters,
                      const fs::path& baseline, const fs::path& run, const Run* before,
                      const Run& after, bool as_measured = false) {
    const std::string suite = field_of(after.provenance, "suite");
    const auto word = [](const fs::path& path) {
        return path.empty() ? "" : " " + shell_word(fs::absolute(path).string());
    };
    DiffOptions options =
        suite == "import"
            ? diff_options(criteria, before != nullptr ? "diff" : "report",
                           word(baseline) + word(run))
            : diff_options(criteria,
                           suite == "eval"     ? "eval"
                           : before != nullptr ? "check"
                                               : "run",
                           (after.arguments.empty() ? "" : " ") + local_arguments(after) +
                               path_flag("baseline", baseline));
    options.unselected = run.empty() ? Unselected::omit : Unselected::list;
    options.filters = filters;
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

Evidence store_judged(const fs::path& out, Evidence evidence, Run& run) {
    if (out.empty() || (evidence.grounds == Grounds::none && !evidence.has_failure())) {
        return evidence;
    }
    run.verdict = verdict_of(decide(evidence));
    if (run.selection.shards > 0 && !evidence.baseline_provenance.empty() &&
        evidence.grounds != Grounds::no_code) {
        attach_baseline(Redactor(Audience::anyone, run.arguments)(side_before(evidence, run)), run);
    }
    save_run(shareable(run), out);
    return evidence;
}

Evidence conclude(const std::string& flags, const fs::path& out, Evidence evidence, Run& run) {
    run.arguments = trim(flags);
    evidence.command = command_to_repeat(run);
    return store_judged(out, std::move(evidence), run);
}

void check_out(const fs::path& out, const fs::path& given_baseline) {
    if (out.empty()) {
        return;
    }
    check_destination(out);
    const fs::path baseline = own_baseline(given_baseline);
    const auto is_accepted = [&] {
        std::error_code ignored;
        return fs::equivalent(out, baseline, ignored) || is_baseline(load_run(out));
    };
    if (is_run(out) && is_accepted()) {
        throw Error("--out {} is a baseline, which only 'quantgate accept' may change",
                    out.string());
    }
}

DiffOptions diff_options(const Criteria& criteria, const std::string& command,
                         const std::string& flags) {
    return {.strict = criteria.strict,
            .max_kld = criteria.max_kld,
            .expectations = criteria.expectations,
            .command = command,
            .flags = flags + (criteria.strict ? " --strict" : "") +
                     (criteria.max_kld ? fmt::format(" --max-kld {}", *criteria.max_kld) : ""),
            .explains = command == "check" || command == "compare"};
}

Evidence diff_command(const Request& request) {
    Run before = load_run(request.baseline);
    const Run after = load_run(request.run);
    const std::string setting = adopt_setting(before, after);
    const bool by_size = request.equal_size || setting == kRecipe;
    const std::vector<std::string> outside =
        by_size ? move_to_equal_size(before, after) : std::vector<std::string>();
    Evidence evidence = judge_stored(request.criteria, request.options.selection.filters,
                                     request.baseline, request.run, &before, after);
    if (by_size) {
        evidence.warnings.insert(
            evidence.warnings.begin(),
            "each file is held to what the old run gives at its size, between the nearest two "
            "files" +
                (outside.empty() ? "" : ". It has none on both sides of " + first_few(outside, 4)));
    }
    if (!(evidence.setting = setting).empty()) {
        evidence.warnings.insert(
            evidence.warnings.begin(),
            fmt::format("the changes are the cost of {}, in which alone the runs differ", setting));
    }
    if (const std::string why = lost_verdict(evidence, after); !why.empty()) {
        evidence.unchecked.push_back({kWholeRun, {why}});
    }
    return evidence;
}

Evidence report_command(const Request& request) {
    const Run run = load_run(request.run);
    Evidence evidence = judge_stored(request.criteria, request.options.selection.filters,
                                     request.baseline, request.run, nullptr, run);
    evidence.command = command_to_repeat(run);
    return evidence;
}

Evidence import_command(const Request& request) {
    check_out(request.out, request.baseline);
    const MeasureOptions& options = request.options;
    Fields stated;
    std::string flags;
    for (const auto& [field, flag, number] : {std::tuple{"context", "ctx", options.models.context},
                                              {"chunks", "chunks", options.models.chunks}}) {
        if (number > 0) {
            flags += fmt::format(" --{} {}", flag, stated[field] = std::to_string(number));
        }
    }
    flags += (options.models.text.encoding.empty()
                  ? ""
                  : " --encoding " + shell_word(options.models.text.encoding)) +
             (request.name.empty() ? "" : " --name " + shell_word(request.name));
    for (const std::string& column : request.columns) {
        flags += " --column " + shell_word(column);
    }
    for (const fs::path& file : request.inputs) {
        flags += " " + shell_word(fs::absolute(file).string());
    }
    Run run = import_files(request.inputs, options.models.text, stated, request.name,
                           named_columns(request.columns));
    DiffOptions judging = diff_options(request.criteria, "import", flags);
    judging.filters = options.selection.filters;
    if (!request.date.empty()) {
        parse_date(request.date, "--date");
        run.provenance["measured"] = request.date;
    }
    return store_judged(request.out, compare_runs(nullptr, run, judging), run);
}

Evidence merge_command(const Request& request) {
    check_out(request.out, request.baseline);
    std::vector<std::pair<std::string, Run>> shards;
    std::vector<std::optional<Run>> sides_before;
    for (const fs::path& folder : request.inputs) {
        sides_before.push_back(load_attached_baseline(
            folder, shards.emplace_back(folder.string(), load_run(folder)).second));
    }
    Run run = merge_shards(shards);
    const std::optional<Run> baseline =
        request.baseline.empty() ? merge_baselines(sides_before) : load_run(request.baseline);
    mark_inherited(baseline.value_or(Run()), run);
    Evidence evidence =
        judge_stored(request.criteria, request.options.selection.filters, request.baseline,
                     request.run, baseline ? &*baseline : nullptr, run, request.baseline.empty());
    std::ranges::copy(run.verdict.expected, std::back_inserter(evidence.expectations));
    return store_judged(request.out, std::move(evidence), run);
}

}  // namespace quantgate
