#pragma once

#include "harness/build/folders.h"
#include "harness/run/model_cases.h"
#include "harness/run/quant_cases.h"

namespace quantgate {

/// The build's types and presets.
std::vector<std::string> offered_names(const Build& build, const Options& options);

/// One build, taken from a selection to a run.
class Measurement {
  public:
    /// Plans the cases and settles their protocols, measuring nothing yet. The baseline, if any,
    /// supplies calibrated imatrices, and the names of types that the build may have lost.
    Measurement(const Build& build, const Options& options, const Run* baseline);

    /// Measures every case. Faults that `known` accepts get its reasons.
    void measure(const Run& known);

    /// Shrinks the faults found, and writes their reproducers.
    void report_faults();

    /// Scores further chunks: for each id, up to the given count.
    void extend(const std::map<std::string, int>& counts);

    [[nodiscard]] Run& run() { return run_; }
    [[nodiscard]] const Target& target() const { return target_; }
    [[nodiscard]] const Offer& offer() const { return offer_; }
    [[nodiscard]] const Subject& subject(const std::string& id) const {
        return subjects_.at(scope_of(id));
    }

  private:
    void select(const Options& options, const Run* baseline);
    void add(const std::string& scope, Plan plan);
    void add(Subject unplaced, const Options& options, const Run* baseline);
    [[nodiscard]] int jobs() const;
    void prepare_references(const std::map<std::string, int>& counts);
    std::vector<Result> execute(const std::vector<Case>& cases, const std::string& title);

    Target target_;
    Offer offer_;
    Scratch scratch_;
    std::map<std::string, Subject> subjects_;  ///< By scope.
    std::vector<Case> cases_;
    Run run_;
    bool valgrind_;
    bool full_;
};

}  // namespace quantgate
