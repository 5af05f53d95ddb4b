#pragma once

#include "harness/record/result.h"

namespace quantgate {

/// The cases that a run was asked for, whether or not the build had them.
struct Selection {
    std::vector<std::string> scopes;
    std::vector<std::string> types;    ///< In lower case; none means all.
    std::vector<std::string> filters;  ///< Globs on ids; none means all.
    std::string group;                 ///< Empty means all.
    int shard = 0;                     ///< From 1. A type's cases of one scope share a shard.
    int shards = 0;                    ///< 0 means all.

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
};

/// Stands for the unquantized model where a preset is expected.
inline const std::string kReference = "reference";

/// A protocol's value where an imported source does not state it.
inline const std::string kUnverified = "unverified";

/// The first part of an id: "models", "quantizers", "kernels", "search" or "speed".
std::string family_of(const std::string& id);

/// The part of an id that has one protocol: "models/NAME", or else the family.
std::string scope_of(const std::string& id);

/// The family and the lower-case type, as "kernels/q4_k": what one ctest test runs.
std::string group_of(const std::string& id, const std::string& type);

/// The last part of an id.
std::string leaf_of(const std::string& id);

/// The attachment that holds a model's calibrated imatrix.
std::string imatrix_attachment(const std::string& scope);

/// Whether `baseline` accepts the fault of `result`: the same case and cause, with a reason.
bool accepts(const Run& baseline, const Result& result);

}  // namespace quantgate
