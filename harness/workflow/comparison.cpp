#include "harness/workflow/comparison.h"

#include "base/error.h"
#include "harness/checks/reproducers.h"
#include "harness/record/faults.h"
#include "harness/workflow/baselines.h"
#include "harness/workflow/explanation.h"
#include "harness/workflow/further_chunks.h"
#include "harness/workflow/steps.h"

namespace quantgate {

// A type that only one side has is still a type.
Comparison::Comparison(const MeasureOptions& options, const fs::path& baseline, const Build& before,
                       const Build& after, bool shrink)
    : options_(options),
      old_build_(open_build(before, options)),
      new_build_(open_build(after, options)),
      suite_(suite_of(options)),
      before_(old_build_, suite_, options.selection, depth_of(options), nullptr,
              new_build_.capabilities().names()),
      after_(new_build_, suite_, options.selection, depth_of(options), &before_.run(),
             old_build_.capabilities().names()) {
    if (old_build_.target().device != new_build_.target().device) {
        throw Error("-ngl finds the device {} before and {} after; name one with --device",
                    old_build_.target().device, new_build_.target().device);
    }
    if (options.families.empty()) {
        after_.require_each_selects(&before_);
    }
    const Run known_before = known_faults(baseline, old_build_);
    before_.measure(known_before);
    after_.measure(known_faults(baseline, new_build_));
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
    mark_inherited(before_.run(), after_.run());
    if (shrink) {
        write_reproducers(after_, options.valgrind);
    }
    add_chunks_until_decided(before_.run(), &before_, after_);
    time_if_asked(options, &before_, after_);
}

Evidence Comparison::judge(const Criteria& criteria, const std::string& sides,
                           const fs::path& headers) {
    DiffOptions judging =
        options_for(criteria, new_build_, "compare", sides + selection_flags(options_, headers));
    judging.one_machine = true;
    return compare_runs(&before_.run(), after_.run(), judging);
}

Evidence Comparison::explained(Evidence evidence, const std::string& id) {
    return with_explanation(std::move(evidence), id, before_.run(), after_);
}

}  // namespace quantgate
