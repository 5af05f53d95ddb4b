#include "harness/record/faults.h"

#include <algorithm>
#include <cmath>

#include "base/table.h"

namespace quantgate {
namespace {

const Result* result_in(const Run& run, const CaseId& id) {
    const auto found = run.results.find(id);
    return found == run.results.end() ? nullptr : &found->second;
}

std::optional<CallFault> fault_beyond(const Result& known, const Result& result) {
    std::vector<std::string> causes = causes_of(known);
    if (std::ranges::count(causes, result.cause) == 0) {
        return CallFault{result.control.trial.value_or(0), result.cause, result.detail};
    }
    const auto any_cause = std::ranges::find(known.faults, kAnyCause, &CallFault::cause);
    for (const CallFault& fault : result.faults) {
        if (any_cause != known.faults.end() && any_cause->call == fault.call) {
            causes.push_back(fault.cause);
        }
    }
    for (const CallFault& fault : result.faults) {
        if (std::ranges::count(causes, fault.cause) == 0 ||
            std::ranges::none_of(known.faults, [&](const CallFault& own) {
                return own.call == fault.call || own.call == kAnyCall;
            })) {
            return fault;
        }
    }
    return std::nullopt;
}

}  // namespace

bool same_kernels(const Run& before, const Run& after) {
    const std::string sets = field_of(before.provenance, "instruction_sets");
    return sets == field_of(after.provenance, "instruction_sets") && sets != kMixed;
}

bool passed_trial(const Run& run, const Result& search, int64_t trial) {
    const double place =
        static_cast<double>(trial) - parse_number(field_of(run.provenance, "seed")).value_or(NAN);
    return search.status == Status::ok && place >= 0 && place < search.as<Counts>().trials;
}

std::vector<std::string> causes_of(const Result& result) {
    std::vector<std::string> causes{result.cause};
    for (const CallFault& fault : result.faults) {
        causes.insert(causes.end(), std::ranges::count(causes, fault.cause) == 0 ? 1 : 0,
                      fault.cause);
    }
    return causes;
}

Standing standing_of(const Result* before, const Result& result, bool same_kernels) {
    if (before == nullptr || before->status != Status::fault) {
        return {before == nullptr || !before->measured() ? result.reason : ""};
    }
    const std::optional<CallFault> beyond = fault_beyond(*before, result);
    if (beyond && (same_kernels || result.reason.empty())) {
        return {"", beyond};
    }
    return {!before->reason.empty()  ? before->reason
            : !result.reason.empty() ? result.reason
                                     : kInherited};
}

const Result* known_fault(const Run& baseline, const CaseId& id) {
    const Result* own = result_in(baseline, id);
    return own != nullptr && own->status == Status::fault && !own->reason.empty() ? own : nullptr;
}

bool accepts(const Run& baseline, const Result& result) {
    const Result* known = known_fault(baseline, result.id);
    return known != nullptr && !fault_beyond(*known, result);
}

void mark_listed(const Run& list, Result& result) {
    const Result* known = known_fault(list, result.id);
    if (result.status != Status::fault || known == nullptr) {
        return;
    }
    if (const auto beyond = fault_beyond(*known, result)) {
        result.fail({beyond->cause, beyond->detail});
        result.control.trial = result.control.trial ? std::optional(beyond->call) : std::nullopt;
    } else {
        result.reason = known->reason;
    }
}

void mark_inherited(const Run& before, Run& after, bool same_build) {
    for (auto& [id, result] : after.results) {
        const Result* old = result_in(before, id);
        if (result.status == Status::fault && result.reason.empty() &&
            (old == nullptr ? same_build : !standing_of(old, result, true).reason.empty())) {
            result.reason = kInherited;
        }
    }
}

void narrow_calls(const Run& list, Run& own) {
    for (auto& [id, result] : own.results) {
        if (const Result* listed = known_fault(list, id);
            listed != nullptr && !listed->faults.empty() &&
            std::ranges::count(causes_of(*listed), result.cause) > 0 &&
            std::ranges::count(result.faults, kAnyCall, &CallFault::call) > 0) {
            result.faults = listed->faults;
        }
    }
}

Run known_to_either(Run own, Run shipped) {
    narrow_calls(shipped, own);
    for (auto& [id, result] : own.results) {
        if (result.status == Status::ok) {
            shipped.results.erase(id);
        } else if (known_fault(own, id) != nullptr) {
            const Result* listed = known_fault(shipped, id);
            if (listed != nullptr && std::ranges::count(causes_of(*listed), result.cause) > 0) {
                std::ranges::copy(listed->faults, std::back_inserter(result.faults));
            }
            shipped.results[id] = result;
        }
    }
    return shipped;
}

}  // namespace quantgate
