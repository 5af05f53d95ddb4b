#pragma once

#include "harness/judge/verdict.h"

namespace quantgate {

/// The first run in which a case was no longer as it had been.
struct Move {
    CaseId id;
    std::string run;
    std::string since;  ///< The run that it is judged against.
    Outcome outcome;
    bool drift = false;  ///< No single step was beyond the margin.
    std::string detail;
    bool fails = is_loss(outcome);
    std::string good;  ///< The commits of `since` and `run`, if both are known and they differ.
    std::string bad;
    std::string bisect;  ///< For a move that fails, the command that searches them.
};

struct Trend {
    std::string figure;
    std::vector<double> values;  ///< By run; NaN where it was not measured.
};

/// Follows cases through a series of runs. Each is judged against the run in which it last moved,
/// not the one before, so that small steps add up.
class History {
  public:
    /// Runs come oldest first.
    void add(const std::string& name, const Run& run);

    [[nodiscard]] Diff verdict() const;
    [[nodiscard]] bool passed() const { return verdict().passed(); }

    std::vector<std::string> runs;
    std::map<CaseId, Trend> trends;  ///< Of scored models, benchmarks and speed.
    std::vector<Move> moves;
    std::vector<std::string> notes;
    std::vector<Unchecked> unchecked;

  private:
    void restart_unlike_scopes(const std::string& name, const Run& run);
    void add_own_verdict(const std::string& name, const Run& run);
    void follow(const Result& result);
    void add_commits(Move& move, const Run& run) const;

    std::vector<Unchecked> obstacles_;
    Fields commits_;  ///< By run.
    Run anchors_;
    Fields anchor_names_;  ///< By case.
    Run latest_;
    Fields latest_names_;
    std::set<CaseId> failing_;  ///< The cases whose last run failed them.
};

}  // namespace quantgate
