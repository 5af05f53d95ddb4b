#pragma once

#include "harness/checks/models/model_file.h"
#include "harness/record/explanation.h"

namespace quantgate {

struct Trace {
    std::vector<std::string> order;  ///< The weight matrices, as the build uses them.
    Divergence divergence;
    std::vector<Suspect> suspects;  ///< Matrices whose products are wrong.
};

/// Decodes the tokens, and holds each of the build's products against the same product in
/// float, and its inputs against those of the independent pass.
Trace trace_kernels(const OpenModel& file, const std::vector<Token>& tokens,
                    const Settings& settings, Workspace& space);

Divergence divergence_at(const std::string& tensor, const std::string& operation);

}  // namespace quantgate
