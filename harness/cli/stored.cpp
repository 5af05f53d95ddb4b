#include "harness/cli/stored.h"

#include <fcntl.h>
#include <sys/file.h>

#include "base/error.h"
#include "base/folders.h"
#include "base/text.h"
#include "harness/store/accept.h"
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
        suite == "import"
            ? fmt::format("diff {} {}", shell_word(fs::absolute(request.baseline).string()),
                          shell_word(fs::absolute(request.run).string()))
            : fmt::format("{}{}{}{}", command, after.arguments.empty() ? "" : " ", after.arguments,
                          path_flag("baseline", request.baseline)));
    options.unselected = request.run.empty() ? Unselected::omit : Unselected::list;
    options.filters = request.options.selection.filters;
    return diff_runs(before, after, options);
}

}  // namespace

fs::path baseline_folder(const Request& request) {
    return !request.baseline.empty() ? request.baseline
           : is_run("baselines")     ? "baselines"
                                     : resource_folder() / "baselines";
}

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

DiffOptions diff_options(const Request& request, const std::string& command) {
    return {.strict = request.strict,
            .replay = "quantgate " + command + (request.strict ? " --strict" : "")};
}

Diff diff_command(const Request& request) {
    const Run before = load_run(request.baseline);
    return judge_stored(request, &before, load_run(request.run));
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
    const Run run = import_files(request.inputs, options.models.text, stated, request.name);
    DiffOptions judging = diff_options(request, command);
    judging.filters = options.selection.filters;
    Diff diff = diff_runs(nullptr, run, judging);
    if (!request.out.empty()) {
        save_run(run, request.out);
    }
    return diff;
}

Diff merge_command(const Request& request) {
    check_out(request);
    std::vector<std::pair<std::string, Run>> shards;
    for (const fs::path& folder : request.inputs) {
        shards.emplace_back(folder, load_run(folder));
    }
    const Run run = merge_shards(shards);
    const std::optional<Run> baseline =
        request.baseline.empty() ? std::nullopt : std::optional(load_run(request.baseline));
    Diff diff = judge_stored(request, baseline ? &*baseline : nullptr, run);
    if (!request.out.empty()) {
        save_run(run, request.out);
    }
    return diff;
}

History read_history(const fs::path& folder) {
    std::vector<std::pair<std::string, fs::path>> dated;
    std::error_code ignored;
    for (const auto& entry : fs::directory_iterator(folder, ignored)) {
        if (is_run(entry)) {
            dated.emplace_back(date_of_run(entry), entry);
        }
    }
    if (dated.size() < 2) {
        throw Error("a history needs two runs or more, each in a folder of its own; {} has {}",
                    folder.string(), dated.size());
    }
    std::ranges::sort(dated);
    History history;
    for (const auto& [date, path] : dated) {
        history.add(path.filename(), load_run(path));
    }
    return history;
}

std::string accept_command(const Request& request) {
    const fs::path folder = request.baseline.empty() ? "baselines" : request.baseline;
    const Run run = narrow(load_run(request.run), request.options.selection.filters);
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
