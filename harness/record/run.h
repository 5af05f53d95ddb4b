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

/// What the command that made a run said of it.
struct Verdict {
    std::string word;  ///< "pass", "fail" or "error". The first release stored none.
    std::map<std::string, Failure> failures;  ///< By id.
    Fields blocked;  ///< What stood in the way of a pass, by a case's id or a source's path.
    std::vector<std::string> expected;  ///< The globs of --expect.
};

/// Whether the id matches one of the globs, in any letter case, or there are none.
bool matches_any(const std::vector<std::string>& globs, const std::string& id);

/// Throws if a glob matches none of the ids: what it was meant for would go unchecked.
void require_each_matches(const std::vector<std::string>& globs,
                          const std::vector<std::string>& ids);

/// The cases that a run was asked for, whether or not the build had them.
struct Selection {
    std::vector<std::string> scopes;
    std::vector<std::string> types;    ///< In lower case; none means all.
    std::vector<std::string> filters;  ///< Globs on ids; none means all.
    std::string group;                 ///< Empty means all.
    int shard = 0;                     ///< From 1. A type's cases of one scope share a shard.
    int shards = 0;                    ///< 0 means all.
    std::set<std::string> cases;       ///< A bisection's ids; none means all. They are not stored.

    [[nodiscard]] bool covers(const std::string& id, const std::string& type) const;
};

struct Run {
    Fields provenance;
    /// The selection as command-line arguments, for replay commands. It holds local paths.
    std::string arguments;
    Selection selection;
    std::map<std::string, Fields> protocols;  ///< By scope.
    std::map<std::string, Result> results;    ///< By id.
    Fields attachments;  ///< Calibrated imatrices and reproducers, by relative path.
    std::vector<std::string> warnings;
    Verdict verdict;
    /// Of a stored baseline, the types and the columns as they lie in each table.
    std::map<std::string, std::vector<std::string>> order;
};

inline bool is_baseline(const Run& run) {
    return run.provenance.contains("role");
}

/// Stands for the unquantized model where a preset is expected.
inline const std::string kReference = "reference";

/// Starts the name of a case that is quantized without the model's imatrix.
inline const std::string kStatic = "static-";

/// A protocol's value where an imported source does not state it.
inline const std::string kUnverified = "unverified";

/// The folder in which a shard keeps its part of the baseline.
inline const std::string kShardsBaseline = "before";

/// The instruction sets of a baseline whose kernel cases come from unlike builds.
inline const std::string kMixed = "mixed";

/// The first part of an id: "models", "quantizers", "kernels", "files", "architectures", "search"
/// or "speed".
std::string family_of(const std::string& id);

/// Whether that family's cases need more than ggml.
bool needs_llama(const std::string& family);

/// The part of an id that has one protocol: "models/NAME", or else the family.
std::string scope_of(const std::string& id);

/// The family and the lower-case type, as "kernels/q4_k": what one ctest test runs.
std::string group_of(const std::string& id, const std::string& type);

/// The last part of an id.
std::string leaf_of(const std::string& id);

/// Whether it scores a variation beside the presets: a quantized KV cache, or a static quant.
bool is_variation(const std::string& id);

/// These join a model's scope and a setting of a grid: "models/dense+kv-q8_0+imatrix-wiki".
inline const std::string kCacheCell = "+kv-";
inline const std::string kImatrixCell = "+imatrix-";

/// The id or the scope with the plain setting in place of its own.
std::string plain_twin_of(const std::string& id);

/// The field of a run's provenance that holds a name or a size for reports, as "title of SCOPE".
std::string fact_name(const std::string& fact, const std::string& subject);

/// The attachment that holds a model's calibrated imatrix.
std::string imatrix_attachment(const std::string& scope);

}  // namespace quantgate
