#pragma once

#include "harness/run/model_setup.h"

namespace quantgate {

/// How many of a scored case's chunks are decoded at first.
enum class Depth {
    early_stop,  ///< The protocol's, or just the first ones if they have the baseline's bits.
    protocol,
    budget,
};

/// One build, taken from a selection to a run.
class Measurement {
  public:
    /// Plans the cases and settles their protocols, measuring nothing yet. The baseline, if any,
    /// supplies calibrated imatrices, the names of types that the build may have lost, and the
    /// hashes at which a case may stop early. It and the build must outlive this. `other_names` may
    /// be selected too, though neither has them.
    Measurement(const TestedBuild& build, const Suite& suite, const SelectionOptions& selection,
                Depth depth, const Run* baseline, std::vector<std::string> other_names = {});

    /// Measures every case. Faults that `known` accepts get its reasons.
    void measure(const Run& known);

    /// Scores further chunks: for each id, up to the given count.
    void extend(const std::map<std::string, int>& counts);

    [[nodiscard]] Run& run() { return run_; }
    [[nodiscard]] const TestedBuild& build() const { return build_; }
    [[nodiscard]] const std::vector<Case>& cases() const { return cases_; }
    [[nodiscard]] ModelSetup& model(const std::string& id) { return models_.at(scope_of(id)); }

  private:
    void add(const std::string& scope, const std::function<Plan()>& planner);
    void add(const ModelInputs& model, const Suite& suite);
    [[nodiscard]] int most_workers() const;
    void allow_early_stop(Case& planned) const;
    void finish_early_stop(Result& result) const;
    std::vector<Result> execute(const std::vector<Case>& cases, const std::string& title);

    const TestedBuild& build_;
    Depth depth_;
    const Run* baseline_;
    std::map<std::string, ModelSetup> models_;  ///< By scope.
    std::vector<Case> cases_;
    Run run_;
    Sha256 plan_;  ///< Of what every shard must agree on.
};

}  // namespace quantgate
