#pragma once

#include <map>

#include "harness/worker/worker.h"

namespace quantgate {

/// What a build offers.
struct Offer {
    std::vector<Type> types;
    std::map<std::string, int> presets;

    /// Types whose names start as a preset's or type's does, up to the first underscore.
    [[nodiscard]] std::vector<Type> relatives(const std::string& name) const;
    /// Of presets, then of types.
    [[nodiscard]] std::vector<std::string> names() const;
    [[nodiscard]] const Type& type(int id) const;
};

/// Asks the build, in a worker.
Offer discover(const Target& target);

}  // namespace quantgate
