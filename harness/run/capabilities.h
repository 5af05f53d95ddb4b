#pragma once

#include <map>

#include "harness/binaries/fingerprint.h"
#include "model/gguf.h"
#include "quant/ggml_api.h"

namespace quantgate {

/// What a build offers.
struct Capabilities {
    std::vector<Type> types;
    std::map<std::string, int> presets;
    Fingerprints fingerprints;
    /// The part of a run's provenance that only the build can tell.
    std::map<std::string, std::string> provenance;
    bool shares_memory = false;  ///< With its workers; otherwise bulk data goes through pipes.
    std::vector<std::string> architectures;  ///< None if it cannot make a model from metadata.
    bool has_kleidiai = false;
    bool has_fp4_cores = false;
    bool flash_attention = false;  ///< By default.
    bool has_heap_check = false;

    /// Types whose names start as a preset's or type's does, up to the first underscore.
    [[nodiscard]] std::vector<Type> relatives(const std::string& name) const;

    /// The types to set up before quantizing to a preset. One that is left out costs only time, as
    /// the build then sets it up for each file anew.
    [[nodiscard]] std::vector<Type> grids_for(const std::string& preset) const;
    /// Of presets, then of types.
    [[nodiscard]] std::vector<std::string> names() const;
    [[nodiscard]] const Type& type(int id) const;
    /// In rows of the tensor's length. A table of integers has a type too, but no decoder.
    [[nodiscard]] Type type(const TensorInfo& tensor) const;
    /// These take any letter case, and refuse an unknown name with a suggestion.
    [[nodiscard]] const Type& type(const std::string& name) const;
    [[nodiscard]] std::string preset(const std::string& name) const;
};

}  // namespace quantgate
