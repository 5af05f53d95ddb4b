#pragma once

// One cause of loss in a series of runs, from the run that first showed it to its end.

#include "harness/judge/findings/finding.h"
#include "harness/record/remark.h"

namespace quantgate {

/// A run's place in a series.
struct Night {
    std::string name;
    std::string date;  ///< As 2026-03-01T04:00:00Z.
    std::string commit;
    std::string suite;
};

/// Whether a bisection between the two has commits to search.
bool spans_commits(const Night& good, const Night& bad);

/// Results to judge later ones against. They may come from many runs.
struct Earlier {
    Fields provenance;
    Protocols protocols;
    std::map<CaseId, Result> results;

    /// Judges the run's cases alone. One that may hide a large loss fails too, as `changed`.
    [[nodiscard]] std::vector<JudgedCase> judge(const Run& run) const;
};

/// A case that failed in an event.
struct Loss {
    Outcome outcome = Outcome::regressed;
    std::string detail;
    std::string against;           ///< The digest of the result that its own run failed it against.
    std::optional<int64_t> trial;  ///< Of a search.
    bool mended = false;
};

enum class State { open, fixed, accepted };

std::string name_of(State state);

struct Event {
    std::string id;
    State state = State::open;
    About about = About::correctness;
    std::vector<std::string> subjects;
    std::string text;
    std::string clause;  ///< As `facts`, it tells the newest state against that before.
    std::vector<Fact> facts;
    Night since;  ///< The last run without it. It has no name if there is none.
    Night began;
    Night ended;
    bool drift = false;  ///< It took more than one step.
    std::map<CaseId, Loss> losses;
    std::vector<CaseId> witnesses;  ///< The few cases that a bisection needs.
    Earlier before;                 ///< Of all the cases that it moved.
    Remark remark;

    /// Adds a finding's cases.
    void take(const Finding& finding);
    void describe(const Finding& finding);

    [[nodiscard]] bool is_open() const { return state == State::open; }
    /// Whether nothing is shown but that a large loss is not ruled out.
    [[nodiscard]] bool unresolved() const;
    /// The trial to search again, if only a search shows it.
    [[nodiscard]] std::optional<int64_t> seed() const;
    /// "Q4_K: the quantizer writes worse tensors"
    [[nodiscard]] std::string title() const;
    [[nodiscard]] bool has_range() const { return spans_commits(since, began); }
};

/// Those that fail, or would but for --expect. Where all their cases are only in doubt, they say
/// so.
std::vector<Finding> losses_in(const Diff& diff);

}  // namespace quantgate
