#include "harness/workflow/accept.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "harness/record/protocols.h"
#include "harness/store/accept.h"
#include "harness/store/remarks.h"
#include "harness/store/store.h"
#include "harness/workflow/baselines.h"
#include "harness/workflow/history.h"
#include "harness/workflow/privacy.h"
#include "harness/workflow/steps.h"

namespace quantgate {
namespace {

/// The findings and a count of the rest, for the reader of a diff. Empty if nothing moved.
std::string what_moved(const Run& old, const Run& now) {
    Earlier before{old.provenance, old.protocols, old.results};
    std::erase_if(before.results, [&](const auto& entry) {
        const CaseId scope = entry.first.scope();
        return !differences(old.protocols.at(scope), now.protocols.at(scope)).empty();
    });
    const Diff diff = decide({.cases = before.judge(now)});
    std::string text;
    std::set<const JudgedCase*> told;
    for (const Finding& finding : findings_of(diff)) {
        text += fmt::format("  {}: {}\n", finding.title(), finding.text);
        for (const Fact& fact : finding.facts) {
            text += "    " + fact.text() + "\n";
        }
        told.insert(finding.cases.begin(), finding.cases.end());
    }
    std::map<std::string, std::vector<std::string>> others;
    for (const JudgedCase& judged : diff.cases) {
        const Result& result = judged.result;
        const bool as_before = judged.before && judged.before->status == result.status &&
                               judged.before->hashes == result.hashes &&
                               judged.before->reason == result.reason;
        if (!as_before && !told.contains(&judged)) {
            others[std::string(name_of(judged.outcome))].push_back(result.id);
        }
    }
    for (const auto& [id, result] : old.results) {
        if (!now.results.contains(id)) {
            others["dropped"].push_back(id);
        }
    }
    for (const auto& [outcome, ids] : others) {
        text += fmt::format("  {}: {}\n", outcome, one_line(first_few(ids, 2)));
    }
    return text;
}

std::string put_into(const fs::path& folder, const Run& run, const std::string& reason) {
    std::string moved;
    const Run baseline = update_run(folder, run, [&](const Run& old) {
        Run now = accept(old, run, reason);
        moved = old.results.empty() ? "" : what_moved(old, now);
        return now;
    });
    if (!moved.empty()) {
        const std::string heading =
            fmt::format("{:.10} {:.12} {}", field_of(run.provenance, "date"),
                        field_of(run.provenance, "commit"), reason);
        const fs::path log = folder / "accepted.txt";
        write_file(log, fmt::format("{}{}\n{}\n", fs::exists(log) ? read_file(log) : "",
                                    trim(one_line(heading)), moved));
    }
    return fmt::format("accepted {} cases; {} now has {}\n{}", run.results.size(), folder.string(),
                       baseline.results.size(), moved);
}

/// A case that `check` has just measured comes from the cache. Only one that moved gets the rest of
/// its chunks.
Run measured_for(const fs::path& folder, const Request& request) {
    const TestedBuild build = open_build(request.build, request.options);
    const Run old = is_run(folder) ? load_run(folder) : Run();
    Measurement measurement(build, suite_of(request.options), request.options.selection,
                            Depth::protocol, is_run(folder) ? &old : nullptr);
    measurement.require_each_selects();
    measurement.measure(known_faults(is_run(folder) ? folder : "", build));
    Run& run = measurement.run();
    std::map<CaseId, int> budgets;
    for (const auto& [id, result] : run.results) {
        const auto was = old.results.find(id);
        const auto budget = static_cast<int>(result.control.chunk_budget.value_or(0));
        if (budget > 0 && result.status == Status::ok &&
            (was == old.results.end() || was->second.hashes != result.hashes ||
             std::ssize(was->second.chunks) < budget ||
             old.protocols.at(id.scope()) != run.protocols.at(id.scope()))) {
            budgets[id] = measurement.model(id).prepared().budget;
        }
    }
    measurement.extend(budgets);
    run.arguments = trim(measuring_flags(request.options, request.build));
    return run;
}

std::string accept_event(const Request& request) {
    const History history = read_history(request.run, request.options.cache);
    const auto event = std::ranges::find(history.events, lower(request.event), &Event::id);
    if (event == history.events.end() || !event->is_open()) {
        std::vector<std::string> open;
        for (const Event& one : history.events) {
            open.insert(open.end(), one.is_open() ? 1 : 0, one.id);
        }
        throw Error("{:.100} is {}; {}", request.event,
                    event == history.events.end() ? "no event" : name_of(event->state) + " already",
                    open.empty() ? "none is open" : "these are open: " + first_few(open, 10));
    }
    if (trim(request.known).empty()) {
        throw Error("accepting an event takes a --reason");
    }
    const std::string& newest = history.nights.back().name;
    std::string text = fmt::format("accepted as of {}: {}\n", newest, event->title());
    if (!request.baseline.empty()) {
        Run run = shareable(load_run(request.run / newest));
        std::set<CaseId>& own = run.selection.cases;
        for (const auto& [id, loss] : event->losses) {
            own.insert(id);
        }
        for (const auto& [id, old] : event->before.results) {
            own.insert(id);
        }
        std::erase_if(run.results, [&](const auto& entry) { return !own.contains(entry.first); });
        std::erase_if(run.protocols, [&](const auto& entry) {
            return std::ranges::count(own, entry.first, &CaseId::scope) == 0;
        });
        text += put_into(request.baseline, run, request.known);
    }
    add_remark(request.run, event->id,
               {.accepted_in = newest,
                .reason = request.known,
                .run_sha256 = digest_of_run(request.run / newest)});
    return text;
}

}  // namespace

std::string accept_command(const Request& request) {
    if (request.run.empty() == request.build.folder.empty()) {
        throw Error("give either a stored run or a --build to accept");
    }
    if (!request.event.empty()) {
        return accept_event(request);
    }
    const fs::path folder = request.baseline.empty() ? "baselines" : request.baseline;
    return put_into(folder,
                    request.run.empty() ? shareable(measured_for(folder, request))
                                        : narrow(shareable(load_run(request.run)),
                                                 request.options.selection.filters),
                    request.known);
}

}  // namespace quantgate
