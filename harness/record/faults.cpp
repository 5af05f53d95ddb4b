#include "harness/record/faults.h"

#include <algorithm>

namespace quantgate {

bool same_kernels(const Run& before, const Run& after) {
    const std::string old_sets = field_of(before.provenance, "instruction_sets");
    const std::string new_sets = field_of(after.provenance, "instruction_sets");
    if (!old_sets.empty() && !new_sets.empty()) {
        return old_sets == new_sets && old_sets != kMixed;
    }
    // The first release did not record them, and its baselines may hold cases of several builds.
    return !before.provenance.contains("role") &&
           field_of(before.provenance, "cpu") == field_of(after.provenance, "cpu") &&
           field_of(before.provenance, "cpu_variant") == field_of(after.provenance, "cpu_variant");
}

std::vector<std::string> causes_of(const Result& result) {
    std::vector<std::string> causes{result.cause};
    for (const CallFault& fault : result.faults) {
        causes.insert(causes.end(), std::ranges::count(causes, fault.cause) == 0 ? 1 : 0,
                      fault.cause);
    }
    return causes;
}

std::optional<CallFault> fault_beyond(const Result& known, const Result& result) {
    std::vector<std::string> causes = causes_of(known);
    if (std::ranges::count(causes, result.cause) == 0) {
        return CallFault{result.control.trial.value_or(0), result.cause, result.detail};
    }
    // A record without a list of calls has only the first symptom of its first faulty call.
    for (const CallFault& fault : result.faults) {
        if (known.faults.empty() && fault.call == known.control.trial) {
            causes.push_back(fault.cause);
        }
    }
    for (const CallFault& fault : result.faults) {
        if (std::ranges::count(causes, fault.cause) == 0 ||
            (!known.faults.empty() &&
             std::ranges::count(known.faults, fault.call, &CallFault::call) == 0)) {
            return fault;
        }
    }
    return std::nullopt;
}

const Result* known_fault(const Run& baseline, const CaseId& id) {
    const auto found = baseline.results.find(id);
    const bool known = found != baseline.results.end() && found->second.status == Status::fault &&
                       !found->second.reason.empty();
    return known ? &found->second : nullptr;
}

bool accepts(const Run& baseline, const Result& result) {
    const Result* known = known_fault(baseline, result.id);
    return known != nullptr && !fault_beyond(*known, result);
}

Run known_to_either(const Run& own, Run shipped) {
    for (const auto& [id, result] : own.results) {
        if (result.status == Status::ok) {
            shipped.results.erase(id);
        } else if (known_fault(own, id) != nullptr) {
            const Result* listed = known_fault(shipped, id);
            Result both = result;
            if (listed != nullptr && std::ranges::count(causes_of(*listed), result.cause) > 0) {
                std::ranges::copy(listed->faults, std::back_inserter(both.faults));
            }
            shipped.results[id] = both;
        }
    }
    return shipped;
}

}  // namespace quantgate
