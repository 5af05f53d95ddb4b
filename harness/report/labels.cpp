#include "harness/report/labels.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

namespace quantgate {
namespace {

bool overlap(const Box& a, const Box& b) {
    return a.least.x < b.most.x && b.least.x < a.most.x && a.least.y < b.most.y &&
           b.least.y < a.most.y;
}

/// The line's own box overlaps it, and has corners on both sides of the line.
bool crosses(Point from, Point to, const Box& box) {
    const auto side = [&](double x, double y) {
        return (to.x - from.x) * (y - from.y) - (to.y - from.y) * (x - from.x);
    };
    const auto [least, most] =
        std::minmax({side(box.least.x, box.least.y), side(box.least.x, box.most.y),
                     side(box.most.x, box.least.y), side(box.most.x, box.most.y)});
    return least < 0 && most > 0 &&
           overlap(box, {{std::min(from.x, to.x), std::min(from.y, to.y)},
                         {std::max(from.x, to.x), std::max(from.y, to.y)}});
}

}  // namespace

bool Labels::is_free(const Box& box, const Line& leader) const {
    const auto under = [&](const Box& other) { return overlap(box, other); };
    return box.least.x >= frame_.least.x && box.least.y >= frame_.least.y &&
           box.most.x <= frame_.most.x && box.most.y <= frame_.most.y &&
           std::ranges::none_of(labels_, under) && std::ranges::none_of(marks_, under) &&
           std::ranges::none_of(
               lines_, [&](const Line& line) { return crosses(line.from, line.to, box); }) &&
           std::ranges::none_of(
               labels_, [&](const Box& label) { return crosses(leader.from, leader.to, label); });
}

std::optional<Labels::Place> Labels::take_nearest(const Wish& wish) {
    const auto& [point, width, height] = wish;
    constexpr int kRings = 40;
    constexpr int kDirections = 24;
    for (int ring = 0; ring < kRings; ++ring) {
        for (int turn = 0; turn < kDirections; ++turn) {
            const double angle = -2 * std::numbers::pi * turn / kDirections;
            const double reach = 8 + 6.0 * ring;
            const Point anchor{point.x + reach * std::cos(angle),
                               point.y + reach * std::sin(angle)};
            const double left = anchor.x < point.x ? anchor.x - width : anchor.x;
            const Box box{{left, anchor.y - height / 2}, {left + width, anchor.y + height / 2}};
            if (is_free(box, {point, anchor})) {
                labels_.push_back(box);
                lines_.push_back({point, anchor});
                return Place{box, anchor};
            }
        }
    }
    return std::nullopt;
}

std::vector<std::optional<Labels::Place>> Labels::arrange(const std::vector<Wish>& wishes) const {
    constexpr int kAttempts = 8;
    std::vector<std::optional<Place>> places(wishes.size());
    std::vector<size_t> order(wishes.size());
    std::iota(order.begin(), order.end(), 0);
    for (int attempt = 0; attempt < kAttempts; ++attempt) {
        Labels trial = *this;
        for (const size_t i : order) {
            places[i] = trial.take_nearest(wishes[i]);
        }
        // A point that other labels walled in chooses first the next time.
        if (std::stable_partition(order.begin(), order.end(),
                                  [&](size_t i) { return !places[i]; }) == order.begin()) {
            break;
        }
    }
    return places;
}

}  // namespace quantgate
