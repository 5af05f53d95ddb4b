#pragma once

#include <optional>

#include "harness/record/explanation.h"
#include "harness/record/run.h"

namespace quantgate {

/// Worst first, which is the order of reports.
enum class Outcome {
    fault,
    regressed,
    missing,
    improved,
    changed,
    known,
    fresh,
    skipped,
    identical
};

/// As reports spell it: `fresh` is "new".
std::string_view name_of(Outcome outcome);

struct Judgement {
    Outcome outcome = Outcome::fresh;
    std::string detail;
    Metrics change;          ///< The paired statistics behind the outcome.
    bool undecided = false;  ///< More chunks could still move the outcome either way.
};

struct JudgedCase : Judgement {
    Result result;  ///< For a case that this run lacks, only the id and the type.
    std::optional<Result> before;
    std::string replay;
    bool fails = false;
};

/// Everything that reports show.
struct Diff {
    bool passed = true;
    std::vector<JudgedCase> cases;  ///< Sorted by id.
    Fields provenance;
    Fields baseline_provenance;  ///< Empty without a baseline.
    std::map<std::string, Fields> protocols;
    std::vector<std::string> warnings;
    std::optional<Explanation> explanation;
    std::string signature;  ///< Equal for runs with the same cases and hashes.
};

/// What becomes of baseline cases that the run did not select.
enum class Unselected { omit, list };

struct DiffOptions {
    bool strict = false;
    Unselected unselected = Unselected::omit;
    std::vector<std::string> filters;  ///< Globs on the ids to report; none means all.
    std::string replay;                ///< The command that a case's filter is added to.
};

/// Judges `after` against `before`, or alone if that is null. Throws if it cannot be judged.
Diff diff_runs(const Run* before, const Run& after, const DiffOptions& options);

/// For each undecided case, how many chunks its next look should have: twice as many, or as many
/// as its budget and `available` allow. Cases that can get no more are left out.
std::map<std::string, int> next_looks(const Diff& diff,
                                      const std::function<int(const JudgedCase&)>& available);

}  // namespace quantgate
