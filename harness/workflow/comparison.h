#pragma once

#include "harness/checks/measurement.h"
#include "harness/judge/verdict.h"
#include "harness/workflow/request.h"

namespace quantgate {

/// Two builds, measured alike until every case is decided or has no more chunks.
class Comparison {
  public:
    /// `shrink` makes a reproducer for each fault. `baseline` lists known ones.
    Comparison(const MeasureOptions& options, const fs::path& baseline, const Build& before,
               const Build& after, bool shrink = true);

    [[nodiscard]] Measurement& before() { return before_; }
    [[nodiscard]] Measurement& after() { return after_; }

    /// `sides` holds the flags that name the two builds, for replay commands.
    [[nodiscard]] Evidence judge(const Criteria& criteria, const std::string& sides,
                                 const fs::path& headers = {});

    /// Adds the explanation of the case, if `id` names one.
    [[nodiscard]] Evidence explained(Evidence evidence, const std::string& id);

  private:
    MeasureOptions options_;
    TestedBuild old_build_;
    TestedBuild new_build_;
    Suite suite_;
    SelectionOptions selection_;
    Measurement before_;
    Measurement after_;
};

}  // namespace quantgate
