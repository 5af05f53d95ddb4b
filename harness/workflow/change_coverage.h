#pragma once

// Which of a change's lines the cases execute.

#include "harness/checks/measurement.h"
#include "harness/source/edited_file.h"
#include "harness/source/source_builds.h"

namespace quantgate {

/// A change between two revisions, as its text alone tells it.
struct ChangeText {
    std::vector<EditedFile> files;  ///< Compiled ones, with lines that can be counted.
    std::map<std::string, Lines> python;
    std::vector<ChangedFile> uncounted;
    std::vector<std::string> unrelated;
    bool touches_libraries = false;
    Tools tools;  ///< Those that it touches.
};

ChangeText read_change(const Repository& repository, const Revision& before, const Revision& after);

/// How to run a measurement's cases on another build.
struct Rerun {
    Suite suite;
    SelectionOptions selection;
    WorkerOptions worker;
    CacheOptions cache;
};

/// Runs the cases of `measured` again on a build that counts lines, the likeliest first, until each
/// changed line has run or no case is left. What they compute there is thrown away. A case with a
/// known fault judges nothing, and is left out.
SourceChange trace_change(const ChangeText& change, SourceBuilds& builds, const Revision& revision,
                          Measurement& measured, const Rerun& rerun);

}  // namespace quantgate
