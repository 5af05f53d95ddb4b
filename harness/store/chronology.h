#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/files.h"

namespace quantgate {

/// Seconds since 1970 of a date such as 2026-03-01, 2026-3-1 4:00 or 2026-03-01T04:00:00+02:00.
/// Without a zone it is UTC. Throws on any other form, with `place` in the message.
int64_t parse_date(const std::string& text, const std::string& place);

/// An import's own date is the day of importing, which says nothing of the figures.
std::optional<int64_t> date_measured(const fs::path& run);

struct Series {
    std::vector<fs::path> runs;  ///< Oldest first.
    std::string note;            ///< Set if that order rests on the folders' names.
};

/// The runs in a folder. Throws if there are none, or if their order is unknown.
Series find_series(const fs::path& folder);

}  // namespace quantgate
