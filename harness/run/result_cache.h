// Which results may be reused, and under what key.

#pragma once

#include "harness/run/case.h"
#include "harness/run/rig.h"
#include "harness/run/subject.h"

namespace quantgate {

/// One case's place in the cache. Faults are never stored: each is found afresh.
class ResultSlot {
  public:
    /// `subject` is null for a case that has none. `threads` is the worker's share.
    ResultSlot(const Rig& rig, const Case& planned, const Fields& protocol, const Subject* subject,
               int threads);

    /// What a GPU computes depends on its driver, and a search on the clock, so their results are
    /// reused only to `resume`.
    [[nodiscard]] std::optional<Result> find(bool resume) const;

    /// The task, storing its result as it ends, so that an interrupted run loses only what was
    /// under way.
    [[nodiscard]] Task storing(Task task) const;

  private:
    const Cache* cache_;
    std::string key_;
    std::string stopped_key_;  ///< For a result that stopped early, which holds for one baseline.
    bool repeatable_;
};

}  // namespace quantgate
