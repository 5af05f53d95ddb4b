#pragma once

#include "harness/checks/families.h"
#include "harness/checks/models/model_setup.h"

namespace quantgate {

/// How many of a scored case's chunks are decoded at first.
enum class Depth {
    protocol,
    budget,
    full,  ///< As `budget`, and an emulated CPU gets all of each sweep's calls.
};

/// One build, taken from a selection to a run.
class Measurement {
  public:
    /// Plans the cases and settles their protocols, measuring nothing yet. The baseline, if any,
    /// supplies calibrated imatrices, and cases that the build may have lost. The build must
    /// outlive this. `other_names` may be selected too, though neither has them.
    Measurement(const TestedBuild& build, const Suite& suite, const SelectionOptions& selection,
                Depth depth, const Run* baseline, std::vector<std::string> other_names = {});

    /// Throws if a filter or a type selects no case of this build, of the baseline or of `other`.
    void require_each_selects(const Measurement* other = nullptr) const;

    /// Gets each result that is not from the cache, as soon as there is one.
    using Listener = std::function<void(const Result&)>;

    /// Measures the cases that have no result yet, or those of them that are `among` these. Faults
    /// that `known` accepts get its reasons.
    void measure(const Run& known, const std::optional<std::set<CaseId>>& among = {},
                 const Listener& listener = {}, const std::string& title = "measuring");

    /// The measured cases that may have run code in which the two builds differ.
    [[nodiscard]] std::set<CaseId> reached_by_change_from(const Measurement& other) const;

    /// Measures these again, in place of their results.
    void repeat(const std::set<CaseId>& ids, const Run& known);

    /// Performs the cases that it has of these, and keeps no results.
    void visit(const std::set<CaseId>& ids, const std::string& title);

    /// Scores further chunks: for each id, up to the given count.
    void extend(const std::map<CaseId, int>& counts);

    /// Scores further roundings of a scored case's model, up to the given count.
    void add_roundings(const CaseId& id, int count);

    [[nodiscard]] Run& run() { return run_; }
    [[nodiscard]] const TestedBuild& build() const { return build_; }
    [[nodiscard]] const std::vector<Case>& cases() const { return cases_; }
    [[nodiscard]] ModelSetup& model(const CaseId& id) { return models_.at(id.scope()); }

  private:
    void add(Family family, const Suite& suite);
    void add(const ModelInputs& model, const Suite& suite, const Run* baseline);
    [[nodiscard]] int most_workers() const;
    bool selects(const CaseId& id, const std::string& type);
    void require_unchanged() const;
    [[nodiscard]] std::vector<Case> cases_among(const std::set<CaseId>& ids) const;
    void record(std::vector<Result> results, const Run& known);
    std::vector<Result> execute(const std::vector<Case>& cases, const std::string& title,
                                const Run& known = {}, size_t peers = 0,
                                const Listener& listener = {});

    const TestedBuild& build_;
    Depth depth_;
    SelectionOptions options_;
    std::vector<std::string> names_;       ///< All that --types may mean.
    Fields whole_suite_;                   ///< Each case's type by its id, selected or not.
    std::map<Kind, int> model_cases_;      ///< How many there are, selected or not.
    std::map<CaseId, ModelSetup> models_;  ///< By scope.
    std::vector<Case> cases_;
    Run run_;
    Fields entries_;  ///< By a case's id, the key of its first result in the cache.
    Sha256 plan_;     ///< Of what every shard must agree on.
};

}  // namespace quantgate
