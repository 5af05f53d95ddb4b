#pragma once

// Uses of the build that are held to what came of them before. One that failed before is no fault,
// as much is not offered for every model, type or shape.

#include "base/sha256.h"
#include "harness/record/result.h"
#include "harness/worker/worker.h"
#include "model/logits.h"

namespace quantgate {

/// Seconds for a call that takes milliseconds. A hang may recur in many uses.
constexpr unsigned kTinyTimeLimit = 15;

/// Whether half precision or quantizing rounds a use's values.
enum class Rounding { fine, rough };

/// Gathers one case's uses into a result of the kind `uses`.
class Trials {
  public:
    explicit Trials(Worker& worker) : worker_(worker) {}

    /// Enters what the use says of itself, or else how it failed.
    void note(const std::string& name, const std::function<std::string()>& use);

    /// Enters the sums of its values too. It may put other words for itself in its argument.
    void add(const std::string& name, const std::function<Logits(std::string&)>& use,
             Rounding rounding = Rounding::fine);

    /// Empty if it worked.
    [[nodiscard]] std::string failure_of(const std::string& name) const;

    /// Further bits that make the case `changed`.
    Sha256& hash() { return hash_; }

    Result finish(const std::string& inputs);

  private:
    Worker& worker_;
    Fields contents_;
    LogitSums sums_;
    Sha256 hash_;
};

}  // namespace quantgate
