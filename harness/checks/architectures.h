#pragma once

// Every architecture in miniature, with seeded weights. These say nothing of quality. They show
// whether a quantized file of it can be made and run, and whether all paths agree on it.

#include "harness/checks/case.h"
#include "harness/config/catalog.h"

namespace quantgate {

struct MiniatureJob {
    using Answer = Result;
    std::string architecture;
    Miniature miniature;
    std::string preset;
};

Result perform(const MiniatureJob& job, Workspace& space);

/// `names` are those of the build's architectures to take, or "all".
Plan plan_architectures(const Capabilities& build, const std::vector<std::string>& names,
                        const Selects& selects, const Target& target);

}  // namespace quantgate
