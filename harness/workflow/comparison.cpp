#include "harness/workflow/comparison.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "harness/checks/reproducers.h"
#include "harness/checks/speed.h"
#include "harness/judge/source_gaps.h"
#include "harness/record/faults.h"
#include "harness/workflow/baselines.h"
#include "harness/workflow/explanation.h"
#include "harness/workflow/first_failure.h"
#include "harness/workflow/further_chunks.h"
#include "harness/workflow/further_roundings.h"
#include "harness/workflow/likeliest.h"
#include "harness/workflow/steps.h"

namespace quantgate {

namespace {

/// A preset that --types names and the side before lacks brings along F16, and the presets whose
/// types are nearest to its own in size.
SelectionOptions with_neighbours(SelectionOptions selection, const Capabilities& build,
                                 const std::vector<std::string>& old_names) {
    std::vector<std::pair<double, std::string>> presets;
    for (const auto& [preset, unused] : build.presets) {
        const auto type = std::ranges::find_if(build.types, [&name = preset](const Type& t) {
            return lower(name).starts_with(lower(t.name));
        });
        if (type != build.types.end()) {
            presets.emplace_back(
                static_cast<double>(type->size_of(type->block)) / static_cast<double>(type->block),
                preset);
        }
    }
    std::ranges::sort(presets);
    const std::vector<std::string> asked = selection.types;
    for (int i = 0; i < std::ssize(presets) && selection.filters.empty(); ++i) {
        const std::string& name = presets[i].second;
        if (std::ranges::count(asked, lower(name), lower) > 0 &&
            std::ranges::count(old_names, name) == 0) {
            selection.types.emplace_back("F16");
            for (int near = std::max(0, i - kNeighbours);
                 near <= i + kNeighbours && near < std::ssize(presets); ++near) {
                selection.types.push_back(presets[near].second);
            }
        }
    }
    return selection;
}

}  // namespace

Sides open_sides(const Build& before, const Build& after, const MeasureOptions& options) {
    return {open_build(before, options), open_build(after, options)};
}

// A type that only one side has is still a type.
Comparison::Comparison(const MeasureOptions& options, const fs::path& baseline, const Sides& sides,
                       const Conduct& conduct)
    : options_(options),
      old_build_(sides.before),
      new_build_(sides.after),
      suite_(suite_of(options)),
      selection_(with_neighbours(options.selection, new_build_.capabilities(),
                                 old_build_.capabilities().names())),
      before_(old_build_, suite_, selection_, depth_of(options), nullptr,
              new_build_.capabilities().names()),
      after_(new_build_, suite_, selection_, depth_of(options), &before_.run(),
             old_build_.capabilities().names()) {
    if (old_build_.target().device != new_build_.target().device) {
        throw Error("-ngl finds the device {} before and {} after; name one with --device",
                    old_build_.target().device, new_build_.target().device);
    }
    if (options.families.empty()) {
        after_.require_each_selects(&before_);
    }
    measure(baseline, conduct);
    mark_inherited(before_.run(), after_.run());
    if (conduct.shrink) {
        write_reproducers(after_, options.valgrind);
    }
    add_chunks_until_decided(before_.run(), &before_, after_);
    add_roundings_until_resolved(before_, after_, options.full);
    time_if_asked(options, &before_, after_);
    if (const auto of_new_presets =
            timings_for(compare_runs(&before_.run(), after_.run(), {}), {}, false);
        !of_new_presets.empty() && !new_build_.target().emulated()) {
        measure_speed(&before_, after_, std::nullopt, of_new_presets);
    }
}

void Comparison::measure(const fs::path& baseline, const Conduct& conduct) {
    const Run known_before = known_faults(baseline, old_build_);
    const Run known_after = known_faults(baseline, new_build_);
    std::optional<FirstFailure> first;
    if (conduct.criteria != nullptr) {
        first.emplace(before_.run(), after_.run(), known_after,
                      options_for(*conduct.criteria, new_build_, "compare", ""));
    }
    const auto measure_both = [&](const std::optional<std::set<CaseId>>& among) {
        const std::string title = among ? "measuring the likeliest to fail" : "measuring";
        before_.measure(known_before, among, {}, title + ", before the change");
        after_.measure(known_after, among,
                       first ? Measurement::Listener(std::ref(*first)) : nullptr,
                       title + ", after the change");
    };
    if (conduct.change != nullptr) {
        if (const auto stages = likeliest_first(*conduct.change, after_); stages.size() > 1) {
            measure_both(stages.front());
        }
    }
    measure_both({});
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
