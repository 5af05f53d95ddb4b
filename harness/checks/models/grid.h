#pragma once

#include "harness/checks/models/inputs.h"

namespace quantgate {

/// The model with each imatrix and KV cache, the plain setting first.
std::vector<ModelInputs> settings_of(const ModelInputs& common, const DecodeOptions& decode,
                                     const Target& target, const Capabilities& build,
                                     std::vector<std::string>& warnings);

}  // namespace quantgate
