#pragma once

#include "harness/explain/explanation.h"
#include "harness/run/model_tools.h"

namespace quantgate {

struct Trace {
    std::vector<std::string> order;  ///< The weight matrices, as the build uses them.
    Parting parting;
    std::vector<Suspect> suspects;  ///< Matrices whose products are wrong.
};

/// Decodes the first chunk, and holds each of the build's products against the same product in
/// float, and its inputs against those of the independent pass.
Trace trace_kernels(Worker& worker, const Subject& subject, const PresetFile& file,
                    Settings settings);

Parting parting_at(const std::string& tensor, const std::string& operation);

}  // namespace quantgate
