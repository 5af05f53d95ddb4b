// The HTML report's pictures. Each is empty if there is nothing to draw.

#pragma once

#include "harness/report/digest.h"

namespace quantgate {

/// The class that colours an outcome.
std::string_view style_of(Outcome outcome);

/// Each paired change with its interval, in units of its margin.
std::string change_plot(const Diff& diff);

/// Each quantized tensor's error in each preset.
std::string error_map(const std::vector<const JudgedCase*>& cases);

}  // namespace quantgate
