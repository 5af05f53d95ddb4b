#pragma once

#include "harness/judge/event.h"

namespace quantgate {

/// The first run in which a case was no longer as it had been.
struct Move {
    CaseId id;
    Night run;
    Night since;  ///< The run that it is judged against.
    Outcome outcome = Outcome::changed;
    bool drift = false;  ///< No single step was beyond the margin.
    std::string detail;
    bool fails = false;
};

/// By run, with NaN where the case was not measured.
struct Trend {
    std::string figure;
    std::string type;  ///< Or a preset, or the name of a case with a quantized cache.
    std::vector<double> values;
    std::vector<double> bits_per_weight;
};

/// Results of earlier runs, and the run of each.
struct Recalled {
    Earlier earlier;
    std::map<CaseId, size_t> nights;
};

/// Follows cases through a series of runs. Each is judged against the run before, and against the
/// one in which it last moved, so that small steps add up. It is a plain value, so that the cache
/// can keep it.
struct History {
    /// Runs come oldest first.
    void add(const std::string& name, const std::string& date, const Run& run);

    /// Accepts the open events that were accepted in the newest run.
    void accept(const Remarks& remarks);

    /// Leaves out the runs before that one, and the events that had ended by then. No run may be
    /// added afterwards.
    void start_at(size_t night);

    /// It fails while an event is open.
    [[nodiscard]] Diff verdict() const;

    std::vector<Night> nights;
    std::vector<Event> events;       ///< Oldest first.
    std::map<CaseId, Trend> trends;  ///< Of scored models, benchmarks and speed.
    std::vector<Move> moves;
    std::vector<std::string> notes;
    std::map<CaseId, Unchecked> undecided;  ///< Since the case last changed.
    std::vector<Unchecked> obstacles;       ///< Of the newest run.
    Recalled anchors;
    Recalled latest;
    std::map<CaseId, Failure> failing;  ///< The cases whose last run failed them.
};

}  // namespace quantgate
