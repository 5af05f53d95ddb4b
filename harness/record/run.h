#pragma once

#include <set>

#include "harness/record/result.h"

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

/// As reports spell them: `fresh` is "new".
constexpr std::array<std::string_view, 9> kOutcomeNames = {
    "fault", "regressed", "missing", "improved", "changed", "known", "new", "skipped", "identical"};

inline std::string_view name_of(Outcome outcome) {
    return kOutcomeNames.at(static_cast<size_t>(outcome));
}

/// Whether it fails even without --strict.
inline bool is_loss(Outcome outcome) {
    return outcome <= Outcome::missing;
}

struct Failure {
    Outcome outcome = Outcome::fault;
    std::string against;  ///< A digest of the baseline's result.
    std::string detail;
};

/// Why something was not checked. Reports gather gaps by their topic.
struct Why {
    std::string topic;
    std::string particulars;

    [[nodiscard]] bool empty() const { return topic.empty(); }
    [[nodiscard]] std::string text() const {
        return particulars.empty() ? topic : topic + ": " + particulars;
    }
    bool operator==(const Why&) const = default;
};

/// The id of a gap that is no single case's or file's, and that --expect cannot name.
inline const std::string kWholeRun = "run";

enum class Decision { pass, fail, no_verdict };

/// As stored runs and JSON spell them.
constexpr std::array<std::string_view, 3> kDecisionNames = {"pass", "fail", "error"};

inline std::string name_of(Decision decision) {
    return std::string(kDecisionNames.at(static_cast<size_t>(decision)));
}

/// What the command that made a run said of it.
struct Verdict {
    std::optional<Decision> decision;  ///< A baseline has none, nor has a run before it is judged.
    std::map<CaseId, Failure> failures;
    /// What stood in the way of a pass, by a case's id or a source's path.
    std::map<std::string, Why> blocked;
    /// Cases that took further chunks to be decided, and whose outcome was not kept.
    std::set<CaseId> unrecorded;
    std::vector<std::string> expected;  ///< The globs of --expect.
};

/// Whether the id matches one of the globs, in any letter case, or there are none.
bool matches_any(const std::vector<std::string>& globs, const std::string& id);

/// Throws if a glob matches none of the ids: what it was meant for would go unchecked.
void require_each_matches(const std::vector<std::string>& globs,
                          const std::vector<std::string>& ids);

/// The cases that a run was asked for, whether or not the build had them.
struct Selection {
    std::vector<CaseId> scopes;
    std::vector<std::string> types;    ///< In lower case; none means all.
    std::vector<std::string> filters;  ///< Globs on ids; none means all.
    std::string group;                 ///< Empty means all.
    int shard = 0;                     ///< From 1. A type's cases of one scope share a shard.
    int shards = 0;                    ///< 0 means all.
    std::set<CaseId> cases;            ///< A bisection's ids; none means all. They are not stored.

    [[nodiscard]] bool covers(const CaseId& id, const std::string& type) const;
};

struct Run {
    Fields provenance;
    /// The selection as command-line arguments, for replay commands. It holds local paths.
    std::string arguments;
    Selection selection;
    Protocols protocols;
    std::map<CaseId, Result> results;
    Fields attachments;  ///< Calibrated imatrices and reproducers, by relative path.
    std::vector<std::string> warnings;
    std::vector<std::string> local_notes;  ///< They help on this machine alone, and are not stored.
    Verdict verdict;
    /// Of a stored baseline, the types and the columns as they lie in each table.
    std::map<std::string, std::vector<std::string>> order;
};

inline bool is_baseline(const Run& run) {
    return run.provenance.contains("role");
}

/// A protocol's value where an imported source does not state it.
inline const std::string kUnverified = "unverified";

/// The folder in which a shard keeps its part of the baseline.
inline const std::string kShardsBaseline = "before";

/// The instruction sets of a baseline whose kernel cases come from unlike builds.
inline const std::string kMixed = "mixed";

/// The field of a run's provenance that holds a name or a size for reports, as "title of SCOPE".
std::string fact_name(const std::string& fact, const std::string& subject);

std::string reproducer_attachment(const CaseId& id);

/// The attachment that holds a model's calibrated imatrix.
std::string imatrix_attachment(const CaseId& scope);

}  // namespace quantgate
