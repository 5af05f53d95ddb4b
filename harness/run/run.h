#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/fault.h"
#include "model/scoring.h"

namespace quantgate {

enum class Status {
    ok,
    fault,
    skipped,  ///< The case cannot apply here.
    absent,   ///< It could not be measured, which fails if the baseline has it.
};

/// Enough of one chunk for a paired test without stored logits.
struct ChunkRecord {
    double nll = 0;  ///< Means over the scored tokens, as are `kld` and `same_top`.
    double kld = 0;
    double same_top = 0;
    double kld_max = 0;
};

struct TensorRecord {
    std::string type;
    std::string sha256;
    double error = 0;  ///< Importance-weighted RMSE, as a fraction of the weights' size.

    bool operator==(const TensorRecord& other) const {
        return type == other.type && sha256 == other.sha256;
    }
};

using Fields = std::map<std::string, std::string>;

/// One case, as measured.
struct Result {
    std::string id;
    std::string type;
    Status status = Status::ok;
    std::string cause;  ///< Of a fault.
    std::string detail;
    std::string reason;  ///< Why a fault is accepted; empty if it is not.
    std::string warning;
    Metrics metrics;
    Fields hashes;        ///< sha256 of "tensors", "tokens", "head", "logits" or "output".
    std::string answers;  ///< For a benchmark, whether each task was answered rightly.
    /// The protocol's chunks, which `metrics` and `hashes` cover, then any further evidence.
    std::vector<ChunkRecord> chunks;
    std::map<std::string, TensorRecord> tensors;

    void fail(const Fault& fault) {
        status = Status::fault;
        cause = fault.cause;
        detail = fault.detail;
    }
};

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

/// A protocol's value where an imported source does not state it.
inline const std::string kUnverified = "unverified";

/// The first part of an id: "models", "quantizers", "kernels", "search" or "speed".
std::string family_of(const std::string& id);

/// The part of an id that has one protocol: "models/NAME", or else the family.
std::string scope_of(const std::string& id);

/// The family and the lower-case type, as "kernels/q4_k": what one ctest test runs.
std::string group_of(const std::string& id, const std::string& type);

/// The attachment that holds a model's calibrated imatrix.
std::string imatrix_attachment(const std::string& scope);

/// Whether `baseline` accepts the fault of `result`: the same case and cause, with a reason.
bool accepts(const Run& baseline, const Result& result);

}  // namespace quantgate
