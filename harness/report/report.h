#pragma once

#include "harness/diff/diff.h"

namespace quantgate {

std::string text_report(const Diff& diff);
std::string markdown_report(const Diff& diff);
std::string json_report(const Diff& diff);

/// The JSON report of a command that could not judge.
std::string json_error(const std::string& message);

}  // namespace quantgate
