#include "harness/judge/large_loss.h"

#include <cmath>

#include <fmt/format.h>

#include "harness/judge/judge.h"

namespace quantgate {
namespace {

/// The interval must come to lie above 0, or the worst rise below the doubt.
std::string what_decides_a_pool(const JudgedCase& judged, double doubt) {
    const double estimate = judged.change.at("kld_pooled");
    const double wanted =
        std::pow(std::max(estimate / (judged.change.at("kld_pooled_high") - estimate),
                          (doubt - estimate) / (judged.worst_loss - estimate)),
                 2);
    const double text = judged.change.at("kld_pooled_text_share");
    const double factor = std::max(2.0, text / (wanted - (1 - text)));
    return wanted > 1 - text
               ? fmt::format("About {} chunks on both sides would decide it; give --chunks",
                             std::ceil(judged.change.at("chunks") * factor))
               : "More text cannot decide it; add another model";
}

/// A rise past the margin that chance gives once in a thousand times.
bool looks_like_a_loss(const JudgedCase& judged) {
    const Metrics& change = judged.change;
    const double rise = value_or(change, "kld_change", 0);
    return rise > value_or(change, "kld_margin", 0) &&
           rise > reach_of(change.at("kld_change_error"), change.at("chunks"), 0.999);
}

}  // namespace

std::vector<Unchecked> losses_not_ruled_out(const std::vector<JudgedCase>& cases) {
    std::vector<Unchecked> gaps;
    for (const JudgedCase& judged : cases) {
        const double doubt = judged.result.margin(Margin::doubt);
        const bool cut_short = judged.before && lacks_chunks(*judged.before, judged.result);
        if (!judged.undecided ||
            (judged.worst_loss <= doubt && !(cut_short && looks_like_a_loss(judged)))) {
            continue;
        }
        const double chunks = value_or(judged.change, "chunks", 0);
        const std::string doubted =
            chunks == 1 ? "it changed, and one chunk cannot show whether that is noise; use "
                          "--chunks 8 or more"
                        : fmt::format("{}its {} may have risen by as much as {:.0f}%. {}",
                                      chunks > 0 ? fmt::format("after {} chunks ", chunks) : "",
                                      judged.change.contains("kld_change") ? "mean KLD" : "PPL",
                                      100 * judged.worst_loss,
                                      cut_short ? "The baseline has too few chunks to decide it; "
                                                  "make it anew with 'quantgate run --out'"
                                      : judged.change.contains("kld_pooled")
                                          ? what_decides_a_pool(judged, doubt)
                                          : "More text on both sides would decide it");
        gaps.push_back({judged.result.id, "loss not ruled out: " + doubted});
    }
    return gaps;
}

}  // namespace quantgate
