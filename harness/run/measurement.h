#pragma once

#include "base/sha256.h"
#include "harness/run/model_cases.h"
#include "harness/run/quant_cases.h"

namespace quantgate {

/// One build, taken from a selection to a run.
class Measurement {
  public:
    /// Plans the cases and settles their protocols, measuring nothing yet. The baseline, if any,
    /// supplies calibrated imatrices, the names of types that the build may have lost, and the
    /// hashes at which a case may stop early. It and the rig must outlive this.
    Measurement(const Rig& rig, Options options, const Run* baseline);

    /// Measures every case. Faults that `known` accepts get its reasons.
    void measure(const Run& known);

    /// Shrinks the faults found, and writes their reproducers.
    void report_faults();

    /// Scores further chunks: for each id, up to the given count.
    void extend(const std::map<std::string, int>& counts);

    [[nodiscard]] Run& run() { return run_; }
    [[nodiscard]] const Rig& rig() const { return rig_; }
    [[nodiscard]] const std::vector<Case>& cases() const { return cases_; }
    [[nodiscard]] Subject& subject(const std::string& id) { return subjects_.at(scope_of(id)); }

  private:
    void add(const std::string& scope, Plan plan);
    void add(Subject unplaced);
    void add_search(SearchSpec search);
    [[nodiscard]] int jobs() const;
    void allow_early_stops();
    void finish_early_stop(Result& result) const;
    std::vector<Result> execute(const std::vector<Case>& cases, const std::string& title);

    const Rig& rig_;
    Options options_;
    const Run* baseline_;
    std::map<std::string, Subject> subjects_;  ///< By scope.
    std::vector<Case> cases_;
    Run run_;
    Sha256 plan_;  ///< Of what every shard must agree on.
};

}  // namespace quantgate
