#pragma once

#include "harness/judge/history.h"

namespace quantgate {

/// Judges the run of the history's last night: it may begin events, add to them or fix them.
void find_events(History& history, const Run& run);

}  // namespace quantgate
