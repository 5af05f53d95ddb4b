#pragma once

#include "harness/checks/models/likeness.h"

namespace quantgate {

/// KLD at the positions before each power of two, and before the end of the context.
struct PositionsJob {
    using Answer = Result;
    Pairing pair;
    ScoredText text;
    int chunks = 0;
};

Result perform(const PositionsJob& job, Workspace& space);

}  // namespace quantgate
