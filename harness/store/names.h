#pragma once

// The names in a run's tables, which their writer and their reader share.

#include "base/sha256.h"
#include "base/table.h"
#include "base/text.h"
#include "harness/record/run.h"

namespace quantgate::names {

using Cells = std::vector<std::string>;

/// Of runs and baselines. A baseline keeps each type's lines apart, with their counts and a digest
/// of each protocol that they were measured under.
constexpr int kFormat = 3;
constexpr std::string_view kProtocolOf = "protocol of ";
inline const std::string kTypeField = "cases of";
constexpr std::string_view kBlocked = "blocked ";
constexpr std::string_view kRowsOf = "rows of ";
constexpr std::string_view kFor = " for ";
constexpr std::string_view kHashSuffix = "_sha256";
constexpr std::string_view kFaultsOf = "faults of ";
constexpr std::string_view kUnrecorded = "unrecorded";
constexpr std::string_view kFailed = "failed ";
inline const Cells kStatuses = {"ok", "fault", "skipped", "absent"};
inline const Cells kKeyColumns = {"id", "type", "status"};
/// It follows those.
inline const std::string kKindColumn = "kind";
/// A table has the first four only where they are used.
inline const Cells kTextColumns = {"answers", "mix",    "contents", "roundings",
                                   "cause",   "detail", "reason",   "warning"};
inline const Cells kRunColumns = {"field", "value"};
inline const Cells kProtocolColumns = {"scope", "field", "value"};
inline const Cells kChunkColumns = {"id", "chunk", "nll", "kld", "same_top", "kld_max"};
inline const Cells kTensorColumns = {"id", "tensor", "type", "error", "sha256"};
inline const std::string kSignedError = "sketch";  ///< It follows those.

inline std::string columns_of_table(const std::string& name) {
    return "columns of " + name;
}

inline std::string digest_of(const Fields& protocol) {
    std::string text;
    for (const auto& [field, value] : protocol) {
        text += csv_line({field, value});
    }
    return sha256(text).substr(0, 12);
}

inline std::string protocol_field(const Result& result) {
    return fmt::format("{}{}{}{}", kProtocolOf, result.id.scope(), kFor, lower(result.type));
}

}  // namespace quantgate::names
