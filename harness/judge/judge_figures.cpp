// Verdicts on less than full evidence: imported logs and tables, perplexity alone, and benchmarks.

#include <algorithm>
#include <boost/math/distributions/normal.hpp>
#include <cmath>
#include <numeric>

#include "base/error.h"
#include "harness/judge/judge.h"
#include "harness/judge/paired.h"
#include "harness/record/flips.h"

namespace quantgate {
namespace {

/// From the two totals and their printed errors. One without an error is taken to have the
/// other's.
Change unpaired(const Result& before, const Result& after, bool kld, double alpha) {
    const auto figure = [&](const Result& result) {
        Metrics metrics = result.figures;
        return kld ? std::pair{metrics["kld_mean"], metrics["kld_mean_error"]}
                   : std::pair{std::log(metrics["ppl"]), metrics["ppl_error"] / metrics["ppl"]};
    };
    const double estimate = figure(after).first - figure(before).first;
    const double one = figure(before).second;
    const double other = figure(after).second;
    const double error = std::hypot(one > 0 ? one : other, other > 0 ? other : one);
    const boost::math::normal normal;
    const double reach = error * quantile(complement(normal, alpha));
    return {estimate, error, estimate - reach, estimate + reach,
            reach + error * quantile(normal, 0.95)};
}

}  // namespace

Judgement judge_figures(const Result& before, const Result& after, double alpha) {
    const auto both_have = [&](const char* name) {
        return before.figures.contains(name) && after.figures.contains(name);
    };
    const bool kld = both_have("kld_mean");
    if (!kld && !both_have("ppl")) {
        throw Error("{} has only PPL on one side and only KLD on the other", after.id);
    }
    const size_t count = std::min(before.chunks.size(), after.chunks.size());
    const bool paired = count > 1;
    const auto field = kld ? &ChunkRecord::kld : &ChunkRecord::nll;
    const double level = kld ? before.figures.at("kld_mean") : 1;
    const Change change =
        within(!paired ? unpaired(before, after, kld, alpha)
                       : (kld ? paired_growth : paired_difference)(
                             before.per_chunk(field, count), after.per_chunk(field, count), alpha),
               kld ? -level : -HUGE_VAL, INFINITY);
    const double floor = after.margin(Margin::kld_floor);
    const double margin =
        kld ? std::max(level * after.margin(Margin::kld), floor) : after.margin(Margin::ppl);
    const auto show = [&](double nats) {
        return kld ? change_text(nats, level, floor) : ppl_change_text(nats);
    };
    Judgement judgement{Outcome::changed,
                        fmt::format("{} {} ({} to {}, margin {}, {})", kld ? "mean KLD" : "PPL",
                                    show(change.estimate), show(change.low), show(change.high),
                                    show(margin).substr(1),
                                    paired ? fmt::format("{} chunks, paired", count) : "unpaired")};
    record(judgement.change, kld ? "kld_change" : "nll_change", change);
    judgement.change.merge(kld ? Metrics{{"kld_before", level}, {"kld_margin", margin}}
                               : Metrics{{"nll_margin", margin}});
    judgement.change["chunks"] = paired ? static_cast<double>(count) : 0;
    // As with measured runs, gross damage in a few chunks needs no significance.
    const double gross = kld ? std::max({level, margin, after.margin(Margin::gross)})
                             : std::max(margin, std::log(2.0));
    if ((change.low > 0 && change.estimate > margin) || change.estimate > gross) {
        judgement.outcome = Outcome::regressed;
    } else if (change.high < 0 && -change.estimate > margin) {
        judgement.outcome = Outcome::improved;
    } else {
        judgement.undecided = change.high > margin;
        const double chunks = judgement.change.at("chunks");
        judgement.worst_loss = kld ? worst_rise(change, chunks, level, floor)
                                   : std::expm1(change.estimate + reach_of(change.error, chunks));
    }
    if (!kld && (before.figures.contains("kld_mean") || after.figures.contains("kld_mean"))) {
        judgement.unchecked = "PPL alone: only one side has a KLD";
    } else if (!paired && change.error == 0) {
        judgement.unchecked =
            "no error: neither side states one, so the figures were taken as exact";
    }
    if (before.detail != after.detail && after.kind == Kind::imported) {
        judgement.detail +=
            fmt::format("; from {} to {}", before.detail.empty() ? "unstated" : before.detail,
                        after.detail.empty() ? "unstated" : after.detail);
    }
    return judgement;
}

Judgement judge_answers(const Result& before, const Result& after, double alpha) {
    if (before.answers.size() != after.answers.size()) {
        throw Error("{} has lost answers; the run or the baseline is damaged", after.id);
    }
    if (Fields(before.hashes)["tokens"] != Fields(after.hashes)["tokens"]) {
        return {Outcome::regressed, "the tokenization of the tasks changed"};
    }
    const Flips flips = flips_between(before.answers, after.answers);
    const double change = (flips.won - flips.lost) / static_cast<double>(after.answers.size());
    const bool shown = flips.p_value < alpha && std::abs(change) > after.margin(Margin::accuracy);
    return {!shown       ? Outcome::changed
            : change < 0 ? Outcome::regressed
                         : Outcome::improved,
            fmt::format("accuracy {:+.2f} points: {} tasks lost, {} won (p = {:.2g})", 100 * change,
                        flips.lost, flips.won, flips.p_value),
            {{"accuracy_change", change},
             {"flips_lost", flips.lost},
             {"flips_won", flips.won},
             {"flips_p", flips.p_value}}};
}

Judgement judge_speed(const Result& result) {
    Metrics metrics = result.figures;
    if (!metrics.contains("ratio")) {
        return {Outcome::fresh, ""};
    }
    const double margin = result.margin(Margin::speed);
    return {metrics["ratio_high"] < 1 && metrics["ratio"] < 1 - margin ? Outcome::regressed
                                                                       : Outcome::changed,
            fmt::format("{:.3f} times as fast ({:.3f} to {:.3f})", metrics["ratio"],
                        metrics["ratio_low"], metrics["ratio_high"])};
}

}  // namespace quantgate
