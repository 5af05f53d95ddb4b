#pragma once

// Every architecture as a tiny model, with seeded weights. These say nothing of quality. They show
// whether a quantized file of it can be made and run, and whether all paths agree on it.

#include "harness/config/catalog.h"
#include "harness/run/case.h"

namespace quantgate {

struct TinyModelJob {
    using Answer = Result;
    std::string architecture;
    TinyModel tiny_model;
    std::string preset;
};

Result perform(const TinyModelJob& job, Workspace& space);

/// `names` are those of the build's architectures to take, or "all".
Plan plan_architectures(const Capabilities& build, const std::vector<std::string>& names,
                        const Selects& selects, const Target& target);

}  // namespace quantgate
