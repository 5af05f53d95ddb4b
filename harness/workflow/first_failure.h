#pragma once

#include "harness/checks/measurement.h"
#include "harness/judge/evidence.h"

namespace quantgate {

/// Tells the user of a run's first failure while the other cases go on. It leaves out figures that
/// more chunks or other models could still overturn.
class FirstFailure {
  public:
    /// The runs must outlive it. `before` needs a case's result by the time that `after` gets one.
    FirstFailure(const Run& before, const Run& after, const Run& known, DiffOptions options)
        : before_(before), after_(after), known_(known), options_(std::move(options)) {}

    void operator()(const Result& result);

  private:
    const Run& before_;
    const Run& after_;
    const Run& known_;
    DiffOptions options_;
    bool told_ = false;
};

}  // namespace quantgate
