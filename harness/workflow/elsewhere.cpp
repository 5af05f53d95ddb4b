#include "harness/workflow/elsewhere.h"

#include <algorithm>

#include "harness/judge/joining.h"
#include "harness/workflow/comparison.h"
#include "harness/workflow/steps.h"

namespace quantgate {

ChangeText narrowed(ChangeText text, const std::function<Lines(const EditedFile&)>& wanted) {
    for (EditedFile& file : text.files) {
        file.lines = wanted(file);
    }
    text.uncounted.clear();
    text.python.clear();
    std::erase_if(text.files, [](const EditedFile& file) { return file.lines.empty(); });
    return text;
}

const ChangedFile& lines_in(const SourceChange& change, const EditedFile& file) {
    return *std::ranges::find(change.files, file.path, &ChangedFile::path);
}

ChangeText not_yet_run(const ChangeText& text, const SourceChange& change) {
    return narrowed(text, [&](const EditedFile& file) {
        Lines lines;
        std::ranges::set_difference(file.lines, lines_in(change, file).executed,
                                    std::back_inserter(lines));
        return lines;
    });
}

void compare_elsewhere(const Elsewhere& place, const Branch& branch, SourceChange& change,
                       Evidence& evidence) {
    MeasureOptions options = place.options;
    options.speed = options.valgrind = false;
    options.speed_gate.reset();
    const Sides sides = open_sides(place.before, place.after, options);
    Comparison comparison(options, branch.baseline, sides,
                          {.criteria = &branch.criteria, .change = &place.text});
    Evidence judged = comparison.judge(branch.criteria, branch.flags + place.flag);
    if (const ChangeText open = not_yet_run(place.text, change); !open.files.empty()) {
        const Rerun rerun{suite_of(options), options.selection, options.worker, options.cache,
                          judged.has_failure()};
        add_lines(place.name,
                  trace_change(open, place.builds, branch.after, comparison, rerun).files, change);
    }
    if (!place.ran_only.empty()) {
        judged.unchecked.push_back({"others",
                                    {"not run", place.name + " ran only " + place.ran_only},
                                    Effect::worth_knowing});
    }
    const OtherCpu tested{place.name, sides.after.target().emulated(),
                          field_of(judged.provenance, "instruction_sets")};
    add_cpu(tested, std::move(judged), evidence);
}

}  // namespace quantgate
