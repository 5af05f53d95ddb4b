#pragma once

#include "harness/judge/history.h"

namespace quantgate {

/// The presets that have figures, or the types where no preset has their timings. Those that open
/// events touch come first, then those of other events.
std::vector<std::string> charted_presets(const History& history);

bool touches(const Event& event, const std::string& preset);

/// What stands around an event's id in its address.
struct EventLinks {
    std::string start;
    std::string ending;

    [[nodiscard]] std::string to(const Event& event) const { return start + event.id + ending; }
};

/// Its loss, size and speed, with the events marked.
std::string trend_plots(const History& history, const std::string& preset, const EventLinks& links);

std::string_view style_of(State state);

}  // namespace quantgate
