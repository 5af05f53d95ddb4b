#pragma once

// A type mix as a case's detail holds it: "attn_k q4_K; attn_v q6_K in 0-3 6; ...".

#include <array>
#include <map>
#include <set>
#include <string>

namespace quantgate {

/// The layers that have each type, by the tensor's name within its layer.
using TypeMix = std::map<std::string, std::map<std::string, std::set<int>>>;

/// One of the ways in which a file is quantized.
struct MixWay {
    const char* words;  ///< Before each clause.
    const char* size;   ///< The figure that has the file's size.
    bool has_imatrix = true;
    bool overridden = false;
};

inline constexpr std::array<MixWay, 3> kMixWays = {
    MixWay{"", "size_bytes"}, MixWay{"with no imatrix ", "static_size_bytes", false},
    MixWay{"with overrides ", "overridden_size_bytes", true, true}};

/// The first way's mix, and then the clauses of the others that it lacks.
class MixText {
  public:
    void add(const MixWay& way, const TypeMix& mix);
    /// A clause that names no tensor, such as "refused".
    void add(const MixWay& way, const std::string& clause);

    [[nodiscard]] const std::string& str() const { return text_; }

  private:
    std::set<std::string> first_;
    std::string text_;
};

/// Reads one way's mix back. A type with no layers is that of them all, and a clause that names no
/// tensor is a type of the tensor with no name.
TypeMix read_mix(const std::string& text, const MixWay& way);

/// "0-3 6"
std::string layer_ranges(const std::set<int>& numbers);

}  // namespace quantgate
