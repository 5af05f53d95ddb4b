#pragma once

// The type that llama_model_quantize gave each tensor of a file.

#include <array>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "harness/record/figures.h"

namespace quantgate {

/// The layers that have each type, by the tensor's name within its layer.
using TypeMix = std::map<std::string, std::map<std::string, std::set<int>>>;

/// One of the ways in which a file is quantized.
struct MixWay {
    const char* words;  ///< Before each clause.
    Figure FileSizes::*size;
    bool has_imatrix = true;
    bool overridden = false;
};

inline constexpr std::array<MixWay, 3> kMixWays = {
    MixWay{"", &FileSizes::size_bytes},
    MixWay{"with no imatrix ", &FileSizes::static_size_bytes, false},
    MixWay{"with overrides ", &FileSizes::overridden_size_bytes, true, true}};

struct MixClause {
    size_t way = 0;           ///< An index into kMixWays.
    std::string tensor;       ///< Empty where no file was made.
    std::string type;         ///< Or else kRefused or kNothingWritten.
    std::vector<int> layers;  ///< None means all.

    bool operator==(const MixClause&) const = default;
};

inline const std::string kRefused = "refused";
inline const std::string kNothingWritten = "nothing written";

/// The first way's mix, and then the clauses of the others that it lacks.
struct FileMix {
    std::vector<MixClause> clauses;

    void add(const MixWay& way, const TypeMix& mix);

    /// A type with no layers is that of them all.
    [[nodiscard]] TypeMix of(const MixWay& way) const;

    /// "attn_k q4_K; attn_v q6_K in 0-3 6; with no imatrix refused"
    [[nodiscard]] std::string text() const;
};

/// Undoes `text`.
FileMix read_mix(const std::string& text);

/// Stands for a mix where there is no file, for one of the two reasons above.
inline TypeMix no_file(const std::string& why) {
    return {{"", {{why, {}}}}};
}

/// "0-3 6"
std::string layer_ranges(const std::set<int>& numbers);

}  // namespace quantgate
