#pragma once

// Which baseline a build is judged against.

#include "harness/record/run.h"
#include "harness/run/tested_build.h"

namespace quantgate {

/// --baseline, or the working folder's baselines/. Empty if that leaves the shipped ones.
fs::path own_baseline(const fs::path& given);

std::vector<fs::path> shipped_baselines();

/// The one of the build's version, if there is one.
std::optional<fs::path> shipped_for(const TestedBuild& build);

struct ChosenBaseline {
    fs::path folder;
    Run run;
    /// False for a shipped baseline of another version of llama.cpp than the build's.
    bool fits = true;
};

/// The shipped baseline of the build's version, or else the one with the most alike types.
ChosenBaseline nearest_shipped(const TestedBuild& build);

/// The user's own or, without one, that.
ChosenBaseline choose_baseline(const fs::path& given, const TestedBuild& build);

/// A baselines/ that holds only some cases must not hide the shipped ones. Gives it those of the
/// planned cases that it lacks, from the shipped baseline of the build's version, and says so.
void fill_from_shipped(Run& baseline, const TestedBuild& build, const std::vector<CaseId>& planned,
                       Run& run);

/// The faults that the user's baseline or the shipped one accepts.
Run known_faults(const fs::path& given, const TestedBuild& build);

}  // namespace quantgate
