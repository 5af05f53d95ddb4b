#pragma once

#include <map>

#include "harness/cache/fingerprint.h"

namespace quantgate {

/// What a build offers.
struct Offer {
    std::vector<Type> types;
    std::map<std::string, int> presets;
    Fingerprints fingerprints;

    /// Types whose names start as a preset's or type's does, up to the first underscore.
    [[nodiscard]] std::vector<Type> relatives(const std::string& name) const;
    /// Of presets, then of types.
    [[nodiscard]] std::vector<std::string> names() const;
    [[nodiscard]] const Type& type(int id) const;
    /// These take any letter case, and refuse an unknown name with a suggestion.
    [[nodiscard]] const Type& type(const std::string& name) const;
    [[nodiscard]] std::string preset(const std::string& name) const;
};

/// Asks the build, in a worker.
Offer discover(const Target& target);

/// What --device may name on this machine, CPU variants included.
std::vector<Device> list_devices(Target target);

}  // namespace quantgate
