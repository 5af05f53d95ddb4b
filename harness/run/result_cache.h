#pragma once

// Which results may be reused, and under what key.

#include "harness/run/case.h"
#include "harness/run/tested_build.h"

namespace quantgate {

/// Faults are never stored: each is found afresh.
class ResultCache {
  public:
    /// `threads` is each worker's share.
    ResultCache(const TestedBuild& build, int threads) : build_(build), threads_(threads) {}

    /// What a GPU computes depends on its driver, and a search on the clock, so their results are
    /// reused only to resume.
    [[nodiscard]] std::optional<Result> find(const Case& planned) const;

    /// The functions count if the task was watched.
    void store(const Case& planned, const Result& result, const FunctionsRun& functions_run) const;

  private:
    [[nodiscard]] Subject subject_of(const Case& planned) const;

    const TestedBuild& build_;
    int threads_;
};

}  // namespace quantgate
