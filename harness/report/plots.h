// The HTML report's pictures. Each is empty if there is nothing to draw.

#pragma once

#include "harness/report/digest.h"

namespace quantgate {

/// The class that colours an outcome.
std::string_view style_of(Outcome outcome);

std::string_view style_of(const Finding& finding);

/// The figures of those that are about that, with their intervals, in percent.
std::string findings_plot(const std::vector<Finding>& findings, About about);

/// Each paired change with its interval, in percent.
std::string change_plot(const Diff& diff);

/// For each of a model's files, its tensors' errors by layer and kind.
std::string error_maps(const Diff& diff, const CaseId& scope);

}  // namespace quantgate
