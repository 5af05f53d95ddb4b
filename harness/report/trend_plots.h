#pragma once

#include "harness/judge/history.h"

namespace quantgate {

/// The presets that have figures, or the types where no preset has their timings. Those that open
/// events touch come first, then those of other events.
std::vector<std::string> charted_presets(const History& history);

bool touches(const Event& event, const std::string& preset);

/// Its loss, size and speed, with the events marked. An event links to `link` + its id + `ending`.
std::string trend_plots(const History& history, const std::string& preset, const std::string& link,
                        const std::string& ending);

std::string_view style_of(State state);

}  // namespace quantgate
