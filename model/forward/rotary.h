#pragma once

#include <optional>

namespace quantgate {

/// Slows only the pairs that turn few times within the original context.
struct Yarn {
    double context = 0;
    double fast_turns = 32;
    double slow_turns = 1;
    bool whole_pairs = true;  ///< The ramp between the two starts and ends at whole pairs.
};

/// The rotary embedding of a head.
struct Rotary {
    int pairs = 0;
    bool halves = false;  ///< Pairs lie half the rotated part apart, not side by side.
    double base = 10000;
    double slowing = 1;
    std::optional<Yarn> yarn;
    double magnitude = 1;

    /// Radians for each position.
    [[nodiscard]] double rate(int pair) const;
};

}  // namespace quantgate
