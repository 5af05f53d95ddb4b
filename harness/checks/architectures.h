#pragma once

// Every architecture as a tiny model, with seeded weights. These say nothing of quality. They show
// whether a quantized file of it can be made and run, and whether all paths agree on it.

#include "harness/checks/families.h"
#include "harness/config/catalog.h"

namespace quantgate {

struct TinyModelJob {
    using Answer = Result;
    std::string architecture;
    TinyModel tiny_model;
    std::string preset;
};

Result perform(const TinyModelJob& job, Workspace& space);

}  // namespace quantgate
