#pragma once

#include "harness/workflow/request.h"

namespace quantgate {

/// Accepts a stored run, an event or a build. Returns what it did, in words.
std::string accept_command(const Request& request);

}  // namespace quantgate
