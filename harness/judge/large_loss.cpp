#include "harness/judge/large_loss.h"

#include <cmath>

#include <fmt/format.h>

#include "harness/judge/judge.h"

namespace quantgate {
namespace {

/// The interval must come to lie above 0, or the worst rise below what is allowed.
std::string what_decides_a_pool(const JudgedCase& judged, double allowed) {
    const double estimate = judged.change.pooled->estimate;
    const double wanted = std::pow(std::max(estimate / (judged.change.pooled->high - estimate),
                                            (allowed - estimate) / (judged.worst_loss - estimate)),
                                   2);
    const double text = judged.change.pooled->text_share;
    const double factor = std::max(2.0, text / (wanted - (1 - text)));
    return wanted > 1 - text
               ? fmt::format("About {} chunks on both sides would decide it; give --chunks",
                             std::ceil(static_cast<double>(judged.change.chunks) * factor))
               : "More text cannot decide it; add another model";
}

/// A rise past the margin that chance gives once in a thousand times.
bool looks_like_a_loss(const JudgedCase& judged) {
    const Changes& change = judged.change;
    return change.kld_in_margins() > 1 &&
           change.loss->estimate >
               reach_of(change.loss->error, static_cast<double>(change.chunks), 0.999);
}

}  // namespace

std::vector<Unchecked> losses_not_ruled_out(const std::vector<JudgedCase>& cases) {
    std::vector<Unchecked> gaps;
    for (const JudgedCase& judged : cases) {
        if (const auto& kld = judged.change.averaged;
            kld && kld->disputed && !is_loss(judged.outcome)) {
            gaps.push_back(
                {judged.result.id,
                 {"loss not ruled out",
                  fmt::format(
                      "its weights' errors cost {:.1f}% less KLD, yet this small model lost "
                      "quality, as from a bias. Judge it on a larger one with --model",
                      -100 * kld->estimate)}});
            continue;
        }
        const double allowed = judged.result.margin(Margin::unproven_loss);
        const bool cut_short = judged.before && lacks_chunks(*judged.before, judged.result);
        if (!judged.undecided ||
            (judged.worst_loss <= allowed && !(cut_short && looks_like_a_loss(judged)))) {
            continue;
        }
        const size_t chunks = judged.change.chunks;
        const std::string particulars =
            chunks == 1
                ? "it changed, and one chunk cannot show whether that is noise; use "
                  "--chunks 8 or more"
                : fmt::format("{}its {} may have risen by as much as {:.0f}%. {}",
                              chunks > 0 ? fmt::format("after {} chunks ", chunks) : "",
                              judged.change.of_kld() ? "mean KLD" : "PPL", 100 * judged.worst_loss,
                              cut_short ? "The baseline has too few chunks to decide it; "
                                          "make it anew with 'quantgate run --out'"
                              : judged.change.pooled ? what_decides_a_pool(judged, allowed)
                                                     : "More text on both sides would decide it");
        gaps.push_back({judged.result.id, {"loss not ruled out", particulars}});
    }
    return gaps;
}

}  // namespace quantgate
