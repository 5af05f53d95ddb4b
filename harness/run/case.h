#pragma once

#include "harness/run/run.h"
#include "harness/worker/pool.h"

namespace quantgate {

struct Reproducer {
    std::string summary;  ///< The input, in words.
    std::string source;   ///< A C program.
};

/// A planned case. Its id is the task's, and the task returns an encoded Result.
struct Case {
    std::string type;
    Task task;
    Metrics margins;
    /// Finds the smallest input that shows a fault of this case. Empty where that cannot be done.
    std::function<Reproducer(Worker&, const Result&)> minimize;
};

}  // namespace quantgate
