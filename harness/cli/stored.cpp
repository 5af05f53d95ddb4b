#include "harness/cli/stored.h"

#include "base/error.h"
#include "base/text.h"
#include "harness/cli/baselines.h"
#include "harness/cli/local_paths.h"
#include "harness/judge/conclusive.h"
#include "harness/record/protocols.h"
#include "harness/store/accept.h"
#include "harness/store/chronology.h"
#include "harness/store/import.h"
#include "harness/store/merge.h"
#include "harness/store/store.h"

namespace quantgate {
namespace {

/// Judges a run that was measured earlier.
Diff judge_stored(const Request& request, const Run* before, const Run& after) {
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
    return diff_runs(before, after, options);
}

}  // namespace

Diff store_judged(const Request& request, Diff diff, Run& run) {
    const bool measured = !diff.inconclusive.starts_with("nothing was measured");
    if (!request.out.empty() && measured) {
        run.verdict = verdict_of(diff);
        save_run(without_local_paths(run), request.out);
    }
    return diff;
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
            .replay = "quantgate " + command + (request.strict ? " --strict" : "") +
                      (request.max_kld ? fmt::format(" --max-kld {}", *request.max_kld) : "")};
}

Diff diff_command(const Request& request) {
    Run before = load_run(request.baseline);
    const Run after = load_run(request.run);
    const std::string setting = adopt_setting(before, after);
    Diff diff = judge_stored(request, &before, after);
    if (!(diff.setting = setting).empty()) {
        diff.warnings.insert(
            diff.warnings.begin(),
            fmt::format("the changes are the cost of {}, in which alone the runs differ", setting));
    }
    if (diff.passed) {
        diff.inconclusive = lost_verdict(diff, after);
    }
    return diff;
}

Diff report_command(const Request& request) {
    const Run run = load_run(request.run);
    Diff diff = judge_stored(request, nullptr, run);
    diff.command = command_to_repeat(run);
    return diff;
}

Diff import_command(const Request& request) {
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
    for (const fs::path& file : request.inputs) {
        command += " " + shell_word(fs::absolute(file).string());
    }
    Run run = import_files(request.inputs, options.models.text, stated, request.name);
    DiffOptions judging = diff_options(request, command);
    judging.filters = options.selection.filters;
    if (!request.date.empty()) {
        parse_date(request.date, "--date");
        run.provenance["measured"] = request.date;
    }
    return store_judged(request, diff_runs(nullptr, run, judging), run);
}

Diff merge_command(const Request& request) {
    check_out(request);
    std::vector<std::pair<std::string, Run>> shards;
    for (const fs::path& folder : request.inputs) {
        shards.emplace_back(folder.string(), load_run(folder));
    }
    Run run = merge_shards(shards);
    const std::optional<Run> baseline =
        request.baseline.empty() ? std::nullopt : std::optional(load_run(request.baseline));
    return store_judged(request, judge_stored(request, baseline ? &*baseline : nullptr, run), run);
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
    if (history.passed() && !history.inconclusive.empty()) {
        throw Error("{}", history.inconclusive);
    }
    return history;
}

std::string accept_command(const Request& request) {
    const fs::path folder = request.baseline.empty() ? "baselines" : request.baseline;
    const Run run =
        narrow(without_local_paths(load_run(request.run)), request.options.selection.filters);
    const Run baseline =
        update_run(folder, [&](const Run& old) { return accept(old, run, request.known); });
    return fmt::format("accepted {} cases; {} now has {}\n", run.results.size(), folder.string(),
                       baseline.results.size());
}

}  // namespace quantgate
