#pragma once

#include "harness/judge/evidence.h"

namespace quantgate {

/// The evidence with its verdict, which is everything that reports show. Only `decide` makes one.
class Diff : public Evidence {
  public:
    [[nodiscard]] Decision decision() const { return decision_; }
    [[nodiscard]] bool passed() const { return decision_ == Decision::pass; }

    /// What stands in the way of a pass besides the failures, a sentence for each kind.
    [[nodiscard]] const std::vector<std::string>& obstacles() const { return obstacles_; }

    /// Those as one message, if there is no verdict. Otherwise nothing.
    [[nodiscard]] std::string inconclusive() const;

  private:
    friend Diff decide(Evidence evidence);
    Diff(Evidence evidence, Decision decision, std::vector<std::string> obstacles);

    const Decision decision_;
    const std::vector<std::string> obstacles_;
};

/// A pass needs grounds, no failure and no blocking gap. Each changed file of which nothing ran is
/// such a gap.
Diff decide(Evidence evidence);

inline Diff diff_runs(const Run* before, const Run& after, const DiffOptions& options) {
    return decide(compare_runs(before, after, options));
}

/// What to store with the run, so that no later reading of it improves on this verdict.
Verdict verdict_of(const Diff& diff);

}  // namespace quantgate
