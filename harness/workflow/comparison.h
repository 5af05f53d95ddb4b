#pragma once

#include "harness/checks/measurement.h"
#include "harness/judge/verdict.h"
#include "harness/source/change_text.h"
#include "harness/workflow/request.h"

namespace quantgate {

/// How a comparison goes about its work. None of it changes a case's result.
struct Conduct {
    bool shrink = true;                  ///< Makes a reproducer for each fault.
    const Criteria* criteria = nullptr;  ///< By which to tell of the first failure at once.
    const ChangeText* change = nullptr;  ///< Its likeliest cases come first.
};

struct Sides {
    TestedBuild before;
    TestedBuild after;
};

Sides open_sides(const Build& before, const Build& after, const MeasureOptions& options);

/// Two builds, measured alike until every case is decided or has no more chunks.
class Comparison {
  public:
    /// `baseline` lists known faults. The sides must outlive this.
    Comparison(const MeasureOptions& options, const fs::path& baseline, const Sides& sides,
               const Conduct& conduct = {});

    [[nodiscard]] Measurement& before() { return before_; }
    [[nodiscard]] Measurement& after() { return after_; }

    /// The cases that may have run code in which the builds differ. The others ran on only one.
    [[nodiscard]] std::set<CaseId> reached() const {
        return after_.reached_by_change_from(before_);
    }

    /// `sides` holds the flags that name the two builds, for replay commands.
    [[nodiscard]] Evidence judge(const Criteria& criteria, const std::string& sides,
                                 const fs::path& headers = {});

    /// Adds the explanation of the case, if `id` names one.
    [[nodiscard]] Evidence explained(Evidence evidence, const std::string& id);

  private:
    void measure(const fs::path& baseline, const Conduct& conduct);

    MeasureOptions options_;
    const TestedBuild& old_build_;
    const TestedBuild& new_build_;
    Suite suite_;
    SelectionOptions selection_;
    Measurement before_;
    Measurement after_;
};

}  // namespace quantgate
