#pragma once

#include "harness/checks/measurement.h"
#include "harness/judge/verdict.h"
#include "harness/workflow/request.h"

namespace quantgate {

/// Two builds, measured alike until every case is decided or has no more chunks.
class Comparison {
  public:
    /// `shrink` makes a reproducer for each fault. The request must outlive this.
    Comparison(const Request& request, const Build& before, const Build& after, bool shrink = true);

    [[nodiscard]] Measurement& before() { return before_; }
    [[nodiscard]] Measurement& after() { return after_; }

    /// `sides` holds the flags that name the two builds, for replay commands.
    [[nodiscard]] Evidence judge(const std::string& sides);

    /// Adds the explanation of the request's case, if it names one.
    [[nodiscard]] Evidence explained(Evidence evidence);

  private:
    const Request& request_;
    TestedBuild old_build_;
    TestedBuild new_build_;
    Suite suite_;
    Measurement before_;
    Measurement after_;
};

}  // namespace quantgate
