#pragma once

// The comparison of two revisions, made again for another CPU or device.

#include "harness/judge/verdict.h"
#include "harness/workflow/change_coverage.h"
#include "harness/workflow/request.h"

namespace quantgate {

/// Two revisions, with the builds for this machine.
struct Branch {
    SourceBuilds& builds;
    Revision before;
    Revision after;
    ChangeText text;
    std::string flags;  ///< They name the two revisions, for replay commands.
    MeasureOptions options;
    Criteria criteria;
    fs::path baseline;
    std::set<Family> out_of_reach;  ///< On this machine, where they did not run.
};

struct Elsewhere {
    std::string name;  ///< Its cases' ids end in @NAME.
    std::string flag;  ///< That chooses it, for replay commands.
    SourceBuilds& builds;
    Build before;
    Build after;
    MeasureOptions options;
    ChangeText text;       ///< The lines that it may run.
    std::string ran_only;  ///< Empty if it runs all that is selected.
};

/// Adds its cases to the evidence, and the lines that it runs to the change.
void compare_elsewhere(const Elsewhere& place, const Branch& branch, SourceChange& change,
                       Evidence& evidence);

/// The change, with only the lines that `wanted` gives for each file.
ChangeText narrowed(ChangeText text, const std::function<Lines(const EditedFile&)>& wanted);

const ChangedFile& lines_in(const SourceChange& change, const EditedFile& file);

ChangeText not_yet_run(const ChangeText& text, const SourceChange& change);

}  // namespace quantgate
