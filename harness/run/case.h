#pragma once

#include "harness/run/run.h"
#include "harness/worker/pool.h"

namespace quantgate {

/// Chunks [first, last).
struct ChunkRange {
    int first = 0;
    int last = 0;

    /// How much of the range lies before the chunk.
    [[nodiscard]] double share(int chunk) const { return 1.0 * (chunk - first) / (last - first); }
};

struct Reproducer {
    std::string summary;  ///< The input, in words.
    std::string source;   ///< A C program.
};

/// A planned case. Its id is the task's, and the task returns an encoded Result.
struct Case {
    std::string type;
    Task task;
    std::string file;      ///< Of a model's case: the preset, mix or upload that it runs.
    ChunkRange chunks;     ///< Those that it scores against the reference.
    std::string settings;  ///< What else its result depends on, besides its protocol.
    Metrics margins;
    /// Scores other chunks than the protocol's. Empty for cases that score none.
    std::function<Task(ChunkRange)> further;
    /// Finds the smallest input that shows a fault of this case. Empty where that cannot be done.
    std::function<Reproducer(Worker&, const Result&)> minimize;
};

}  // namespace quantgate
