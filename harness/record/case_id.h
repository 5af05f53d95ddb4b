#pragma once

#include <ostream>
#include <string>

#include <fmt/format.h>

#include "harness/record/families.h"

namespace quantgate {

/// Stands for the unquantized model where a preset is expected.
inline const std::string kReference = "reference";

/// These start the names of a model's cases beside its presets: one that is quantized without the
/// imatrix, and one with a quantized KV cache.
inline const std::string kStatic = "static-";
inline const std::string kCacheCase = "kv-";

/// The subject of the files that are made with an option, which is their name.
inline const std::string kOptions = "options";

/// These start a setting of a grid: "models/dense+kv-q8_0+imatrix-wiki".
inline const std::string kCacheCell = "+kv-";
inline const std::string kImatrixCell = "+imatrix-";

/// FAMILY/SUBJECT[SETTING]/NAME[/PART][@CPU], as in "kernels/q4_0/matmul/exact" or
/// "models/dense+kv-q8_0/Q4_0/paths". One without a name is a scope: the cases of one protocol.
/// Ids sort by their text.
class CaseId {
  public:
    CaseId() = default;
    explicit CaseId(Family family, const std::string& subject = "", const std::string& name = "");
    explicit CaseId(std::string text);
    CaseId(const char* text) : CaseId(std::string(text)) {}

    [[nodiscard]] Family family() const { return family_; }
    /// A type, a model or an architecture.
    [[nodiscard]] const std::string& subject() const { return subject_; }
    [[nodiscard]] const std::string& setting() const { return setting_; }
    /// A preset, an operation or an input.
    [[nodiscard]] const std::string& name() const { return name_; }
    [[nodiscard]] const std::string& part() const { return part_; }
    /// Empty for this machine's own.
    [[nodiscard]] const std::string& cpu() const { return cpu_; }

    /// "models/SUBJECT" with its setting, or else the family alone.
    [[nodiscard]] CaseId scope() const;
    /// What follows the scope of a model's case, or else the family.
    [[nodiscard]] std::string within_scope() const;
    [[nodiscard]] CaseId in_plain_setting() const;
    /// With a further name or part.
    [[nodiscard]] CaseId operator/(const std::string& more) const;
    /// The id of one timing of a model's file.
    [[nodiscard]] CaseId timed(const std::string& work) const;
    [[nodiscard]] CaseId on_cpu(const std::string& cpu) const;

    [[nodiscard]] bool is_cache_case() const { return name_.starts_with(kCacheCase); }
    /// Whether it is that, or a static quant.
    [[nodiscard]] bool is_variation() const {
        return is_cache_case() || name_.starts_with(kStatic);
    }

    [[nodiscard]] const std::string& str() const { return text_; }
    operator const std::string&() const { return text_; }
    bool operator==(const CaseId& other) const { return text_ == other.text_; }
    auto operator<=>(const CaseId& other) const { return text_ <=> other.text_; }
    friend std::ostream& operator<<(std::ostream& out, const CaseId& id) { return out << id.text_; }

  private:
    std::string text_;
    Family family_ = Family::none;
    std::string subject_;
    std::string setting_;
    std::string name_;
    std::string part_;
    std::string cpu_;
};

/// The family and the lower-case type, as "kernels/q4_k": what one ctest test runs.
std::string group_of(const CaseId& id, const std::string& type);

}  // namespace quantgate

template <> struct fmt::formatter<quantgate::CaseId> : formatter<fmt::string_view> {
    template <typename Context> auto format(const quantgate::CaseId& id, Context& context) const {
        return formatter<fmt::string_view>::format(id.str(), context);
    }
};
