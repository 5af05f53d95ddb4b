// The HTML report's pictures. Each is empty if there is nothing to draw.

#pragma once

#include "harness/report/digest.h"

namespace quantgate {

/// The class that colours an outcome.
std::string_view style_of(Outcome outcome);

/// Each paired change with its interval, in percent.
std::string change_plot(const Diff& diff);

/// For each of a model's files, its tensors' errors by layer and kind.
std::string error_maps(const Diff& diff, const CaseId& scope);

}  // namespace quantgate
