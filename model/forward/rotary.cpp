#include "model/forward/rotary.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace quantgate {

double Rotary::rate(int pair) const {
    const double plain = std::pow(base, -static_cast<double>(pair) / pairs);
    if (!yarn) {
        return plain / slowing;
    }
    const auto pair_that_turns = [&](double turns) {
        return pairs * std::log(yarn->context / (2 * std::numbers::pi * turns)) / std::log(base);
    };
    double first = pair_that_turns(yarn->fast_turns);
    double last = pair_that_turns(yarn->slow_turns);
    first = std::max(0.0, yarn->whole_pairs ? std::floor(first) : first);
    last = std::min(2.0 * pairs - 1, yarn->whole_pairs ? std::ceil(last) : last);
    const double slowed = std::clamp((pair - first) / std::max(1e-3, last - first), 0.0, 1.0);
    return std::lerp(plain, plain / slowing, slowed);
}

}  // namespace quantgate
