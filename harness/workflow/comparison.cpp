#include "harness/workflow/comparison.h"

#include "base/error.h"
#include "harness/checks/reproducers.h"
#include "harness/record/faults.h"
#include "harness/workflow/baselines.h"
#include "harness/workflow/branch.h"
#include "harness/workflow/explanation.h"
#include "harness/workflow/further_chunks.h"
#include "harness/workflow/steps.h"

namespace quantgate {

// A type that only one side has is still a type.
Comparison::Comparison(const Request& request, const Build& before, const Build& after, bool shrink)
    : request_(request),
      old_build_(open_build(before, request.options)),
      new_build_(open_build(after, request.options)),
      suite_(suite_of(request.options)),
      before_(old_build_, suite_, request.options.selection, depth_of(request), nullptr,
              new_build_.capabilities().names()),
      after_(new_build_, suite_, request.options.selection, depth_of(request), &before_.run(),
             old_build_.capabilities().names()) {
    if (old_build_.target().device != new_build_.target().device) {
        throw Error("-ngl finds the device {} before and {} after; name one with --device",
                    old_build_.target().device, new_build_.target().device);
    }
    if (request.options.families.empty()) {
        after_.require_each_selects(&before_);
    }
    const Run known_before = known_faults(request.baseline, old_build_);
    before_.measure(known_before);
    after_.measure(known_faults(request.baseline, new_build_));
    // A fault that came by chance would pass for a fixed one, and leave its case uncompared.
    std::set<CaseId> fixed;
    for (const auto& [id, result] : after_.run().results) {
        const auto old = before_.run().results.find(id);
        if (old != before_.run().results.end() && old->second.status == Status::fault &&
            old->second.reason.empty() && result.status == Status::ok) {
            fixed.insert(id);
        }
    }
    before_.repeat(fixed, known_before);
    for (auto& [id, result] : after_.run().results) {
        const auto old = before_.run().results.find(id);
        if (result.status == Status::fault && result.reason.empty() &&
            old != before_.run().results.end() && old->second.status == Status::fault &&
            !fault_beyond(old->second, result)) {
            result.reason = kInherited;
        }
    }
    if (shrink) {
        write_reproducers(after_, request.options.valgrind);
    }
    add_chunks_until_decided(before_.run(), &before_, after_);
    time_if_asked(request, &before_, after_);
    if (before.sha256 == after.sha256 && !compares_revisions(request)) {
        after_.run().warnings.emplace_back(
            "--before and --after have the same libraries and headers");
    }
}

Evidence Comparison::judge(const std::string& sides) {
    DiffOptions judging =
        options_for(request_, new_build_, "compare" + sides + selection_flags(request_));
    judging.one_machine = true;
    return compare_runs(&before_.run(), after_.run(), judging);
}

Evidence Comparison::explained(Evidence evidence) {
    return with_explanation(std::move(evidence), request_.word, before_.run(), after_);
}

}  // namespace quantgate
