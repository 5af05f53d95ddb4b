#include "harness/store/accept.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "harness/record/faults.h"
#include "harness/record/protocols.h"

namespace quantgate {
namespace {

/// Cases of one scope share a protocol, so a new protocol must replace them all.
void refuse_mixed_protocols(const Run& baseline, const Run& run) {
    for (const auto& [id, result] : baseline.results) {
        const CaseId scope = id.scope();
        if (!run.protocols.contains(scope) || !baseline.protocols.contains(scope) ||
            run.results.contains(id) || run.selection.covers(id, result.type)) {
            continue;
        }
        if (const auto unlike = differences(baseline.protocols.at(scope), run.protocols.at(scope));
            !unlike.empty()) {
            throw Error(
                "the run has only some cases of {}, under another protocol ({}). Accept a run of "
                "all of them, or accept into another folder",
                scope, fmt::join(unlike, "; "));
        }
    }
}

/// The run's, but for what would be untrue of the cases that the baseline keeps.
Fields provenance_after(const Run& kept, const Run& run) {
    Fields fields = run.provenance;
    fields["role"] = "baseline";
    fields.erase("plan");
    const auto has_kernels = [&](const Run& side) {
        return std::ranges::any_of(side.results, [&](const auto& entry) {
            return entry.second.kind == Kind::kernel && entry.second.status == Status::ok &&
                   (&side == &run || !run.results.contains(entry.first));
        });
    };
    if (has_kernels(kept) && !same_kernels(kept, run)) {
        const std::string own = field_of(kept.provenance, "instruction_sets");
        fields["instruction_sets"] = has_kernels(run) ? kMixed : own;
    }
    // A baseline may list further versions that it has been checked against.
    if (const std::string listed = field_of(kept.provenance, "headers");
        fields.contains("headers") && listed.find(fields.at("headers")) != std::string::npos) {
        fields["headers"] = listed;
    }
    return fields;
}

/// A machine that skips a case cannot tell whether its fault is fixed, nor can a search of other
/// trials.
bool adds_nothing(const Result& old, const Result& result, const Run& run) {
    const bool was_fault = old.status == Status::fault;
    return (result.status == Status::skipped && was_fault) ||
           (result.kind == Kind::search &&
            (was_fault ? !passed_trial(run, result, old.control.trial.value_or(-1))
                       : old.status == result.status));
}

/// The types whose cases differ in more than the wording of a fault, and the number of all types.
std::pair<std::set<std::string>, size_t> changed_types(const Run& before, const Run& after) {
    std::set<std::string> all;
    std::set<std::string> changed;
    for (const auto& [one, other] : {std::pair{&before, &after}, {&after, &before}}) {
        for (const auto& [id, result] : one->results) {
            const auto twin = other->results.find(id);
            all.insert(lower(result.type));
            if (twin == other->results.end() || twin->second.status != result.status ||
                twin->second.hashes != result.hashes || twin->second.cause != result.cause ||
                twin->second.reason != result.reason) {
                changed.insert(lower(result.type));
            }
        }
    }
    return {changed, all.size()};
}

/// Unless every type changed, the baseline stays that of its build, and each changed type says
/// where it comes from. So two branches that accept different types change different lines.
void keep_provenance(const Run& before, Run& after) {
    const auto [changed, types] = changed_types(before, after);
    if (!is_baseline(before) || (changed.size() == types && types > 1)) {
        return;
    }
    const Fields own = std::exchange(after.provenance, before.provenance);
    for (const std::string& type : changed) {
        after.provenance[fact_name("origin", type)] =
            trim(fmt::format("{} {:.12} {}", field_of(own, "date"), field_of(own, "build"),
                             field_of(own, "commit")));
    }
    if (!changed.empty() && own.contains("instruction_sets") &&
        own.at("instruction_sets") != field_of(before.provenance, "instruction_sets")) {
        after.provenance["instruction_sets"] = own.at("instruction_sets");
    }
}

}  // namespace

Run accept(Run baseline, const Run& run, const std::string& reason) {
    if (run.results.empty()) {
        throw Error("the run has no cases to accept");
    }
    refuse_mixed_protocols(baseline, run);
    const Run before = baseline;
    std::map<CaseId, Result> accepted = run.results;
    std::erase_if(accepted, [](const auto& entry) { return entry.second.kind == Kind::speed; });
    std::vector<std::string> refused;
    for (auto& [id, result] : accepted) {
        const auto old = baseline.results.find(id);
        if (result.status == Status::fault) {
            // A reason that the run brings from another baseline holds, unless this one knows
            // better.
            if (accepts(baseline, result)) {
                result.reason = old->second.reason;
            } else if (result.reason.empty() ||
                       (old != baseline.results.end() && old->second.measured())) {
                result.reason = trim(reason);
            }
            if (result.reason.empty()) {
                refused.push_back(id);
            }
        } else if (old != baseline.results.end() && adds_nothing(old->second, result, run)) {
            result = old->second;
        } else if (old != baseline.results.end() && old->second.hashes == result.hashes &&
                   old->second.chunks.size() > result.chunks.size() &&
                   baseline.protocols[id.scope()] == run.protocols.at(id.scope())) {
            result.chunks = old->second.chunks;  // nothing changed, so the further evidence holds
        }
    }
    if (!refused.empty()) {
        throw Error("the run has faults that the baseline does not accept: {}. Fix them, or accept "
                    "them with --known REASON",
                    first_few(refused, 5));
    }

    std::erase_if(baseline.results, [&](const auto& entry) {
        return run.selection.covers(entry.first, entry.second.type);
    });
    const Fields provenance = provenance_after(baseline, run);
    accepted.merge(baseline.results);
    baseline.results = std::move(accepted);
    for (const auto& [scope, protocol] : run.protocols) {
        baseline.protocols[scope] = protocol;
        const std::string imatrix = imatrix_attachment(scope);
        baseline.attachments.erase(imatrix);
        if (run.attachments.contains(imatrix)) {
            baseline.attachments[imatrix] = run.attachments.at(imatrix);
        }
    }
    baseline.selection = {};
    for (const auto& [scope, protocol] : baseline.protocols) {
        baseline.selection.scopes.push_back(scope);
    }
    baseline.provenance = provenance;
    keep_provenance(before, baseline);
    baseline.verdict = {};
    baseline.arguments.clear();
    baseline.warnings.clear();
    return baseline;
}

Run narrow(Run run, const std::vector<std::string>& filters) {
    if (filters.empty()) {
        return run;
    }
    std::vector<std::string> ids;
    std::ranges::transform(run.results, std::back_inserter(ids),
                           [](const auto& entry) { return entry.first; });
    require_each_matches(filters, ids);
    std::erase_if(run.results,
                  [&](const auto& entry) { return !matches_any(filters, entry.first); });
    std::erase_if(run.protocols, [&](const auto& protocol) {
        return std::ranges::none_of(
            run.results, [&](const auto& entry) { return entry.first.scope() == protocol.first; });
    });
    run.selection = {};  // so that nothing is dropped from the baseline
    return run;
}

}  // namespace quantgate
