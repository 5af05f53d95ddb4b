#pragma once

#include "harness/run/model_tools.h"

namespace quantgate {

/// A result with the file's size, and each tensor's type, hash and error. It warns where
/// fallbacks left little of the preset's own type.
Result take_census(Worker& worker, const PresetFile& file, const Subject& subject,
                   const Offer& offer, const std::string& preset);

}  // namespace quantgate
