#pragma once

// Which results may be reused, and under what key.

#include "harness/run/case.h"
#include "harness/run/tested_build.h"

namespace quantgate {

/// A fault may have come by chance, so it is found afresh unless it is a known one.
class ResultCache {
  public:
    struct Found {
        Result result;
        std::string key;  ///< Another build's, if that ran the same code for it.
    };

    /// `threads` is each worker's share. `known` must outlive it.
    ResultCache(const TestedBuild& build, int threads, const Run& known)
        : build_(build), threads_(threads), known_(known) {}

    /// What a GPU computes depends on its driver, and a search on the clock, so their results are
    /// reused only to resume.
    [[nodiscard]] std::optional<Found> find(const Case& planned) const;

    /// The functions count if the task was watched. Returns the entry's key, if there is one.
    std::string store(const Case& planned, const Result& result,
                      const FunctionsRun& functions_run) const;

  private:
    [[nodiscard]] bool is_new_fault(const Case& planned, const Result& result) const;
    [[nodiscard]] Subject subject_of(const Case& planned) const;

    const TestedBuild& build_;
    int threads_;
    const Run& known_;
};

}  // namespace quantgate
