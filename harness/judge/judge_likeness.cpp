#include <algorithm>
#include <cmath>

#include "harness/judge/judge.h"
#include "harness/judge/paired.h"

namespace quantgate {

/// Its chunks hold the main loss of each text, so that is paired. The other figures are not.
Judgement judge_likeness(const Result& before, const Result& after, double alpha) {
    const double margin = after.margin(Margin::kld);
    const double floor = after.margin(Margin::kld_floor);
    Judgement judgement{Outcome::changed, "no figure is worse beyond its error"};
    if (const size_t count = std::min(before.chunks.size(), after.chunks.size()); count > 1) {
        const std::vector<double> old = before.per_chunk(&ChunkRecord::kld, count);
        const Change change =
            paired_growth(old, after.per_chunk(&ChunkRecord::kld, count), alpha / 2);
        const double level = std::max(mean(old), floor);
        judgement.detail = fmt::format(
            "its distance from the reference moved by {:+.1f}% ({:+.1f} to {:+.1f})",
            100 * change.estimate / level, 100 * change.low / level, 100 * change.high / level);
        if (change.estimate > std::max(floor, (change.low > 0 ? margin : 1) * level)) {
            judgement.outcome = Outcome::regressed;
            return judgement;
        }
    }
    const auto& old = before.as<Likeness>();
    const auto& own = after.as<Likeness>();
    for (const auto& [name, error] : own.error) {
        const bool is_loss = own.loss.contains(name);
        const Metrics& was = is_loss ? old.loss : old.agreement;
        const Metrics& is = is_loss ? own.loss : own.agreement;
        if (!was.contains(name) || !is.contains(name) || !old.error.contains(name)) {
            continue;
        }
        const double reach = reach_of(std::hypot(error, old.error.at(name)), 1,
                                      1 - alpha / 2 / static_cast<double>(own.error.size()));
        if ((is.at(name) - was.at(name)) * (is_loss ? 1 : -1) >
            std::max({reach, margin * std::abs(was.at(name)), floor})) {
            return {Outcome::regressed, fmt::format("its {} is {:.4g}, and was {:.4g}", name,
                                                    is.at(name), was.at(name))};
        }
    }
    return judgement;
}

}  // namespace quantgate
