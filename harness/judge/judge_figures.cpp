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
        const Scores& own = result.scores();
        return kld ? std::pair{*own.kld_mean, own.kld_mean_error.value_or(0)}
                   : std::pair{std::log(*own.ppl), own.ppl_error.value_or(0) / *own.ppl};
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
    const Scores& old = before.scores();
    const Scores& now = after.scores();
    const bool kld = old.kld_mean && now.kld_mean;
    if (!kld && !(old.ppl && now.ppl)) {
        throw Error("{} has only PPL on one side and only KLD on the other", after.id);
    }
    const size_t count = std::min(before.chunks.size(), after.chunks.size());
    const bool paired = count > 1;
    const auto field = kld ? &ChunkRecord::kld : &ChunkRecord::nll;
    const double level = kld ? *old.kld_mean : 1;
    const Change change =
        within(!paired ? unpaired(before, after, kld, alpha)
                       : (kld ? paired_growth : paired_difference)(
                             before.per_chunk(field, count), after.per_chunk(field, count), alpha),
               kld ? -level : -HUGE_VAL, INFINITY);
    const double floor = after.margin(Margin::kld_floor);
    const double margin =
        kld ? std::max(level * after.margin(Margin::kld), floor) : after.margin(Margin::ppl);
    const LossChange loss{change, kld ? old.kld_mean : Figure(), margin};
    Judgement judgement{
        Outcome::changed,
        loss.sentence(paired ? fmt::format("{} chunks, paired", count) : "unpaired"),
        {paired ? count : 0, loss}};
    // As with measured runs, gross damage in a few chunks needs no significance.
    const double gross = kld ? std::max({level, margin, after.margin(Margin::gross)})
                             : std::max(margin, std::log(2.0));
    if ((change.low > 0 && change.estimate > margin) || change.estimate > gross) {
        judgement.outcome = Outcome::regressed;
    } else if (change.high < 0 && -change.estimate > margin) {
        judgement.outcome = Outcome::improved;
    } else {
        judgement.undecided = change.high > margin;
        const auto chunks = static_cast<double>(judgement.change.chunks);
        judgement.worst_loss = kld ? worst_rise(change, chunks, level, floor)
                                   : std::expm1(change.estimate + reach_of(change.error, chunks));
    }
    if (!kld && (old.kld_mean || now.kld_mean)) {
        judgement.unchecked = {"PPL alone", "only one side has a KLD"};
    } else if (!paired && change.error == 0) {
        judgement.unchecked = {"no error",
                               "neither side states one, so the figures were taken as exact"};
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
            {.accuracy = change, .flips = flips}};
}

Judgement judge_speed(const Result& result) {
    const Rates& rates = result.as<Rates>();
    if (!rates.ratio || !rates.ratio_low || !rates.ratio_high) {
        return {Outcome::fresh, ""};
    }
    // Two builds of the same kernel may differ by this much, as their code lies elsewhere.
    constexpr double kPlacement = 0.015;
    const bool shown = (*rates.ratio_high < 1 || *rates.ratio_low > 1) &&
                       std::abs(std::log(*rates.ratio)) > kPlacement;
    const bool gated = *rates.ratio_high < 1 && *rates.ratio < 1 - result.margin(Margin::speed);
    return {gated              ? Outcome::regressed
            : !shown           ? Outcome::identical
            : *rates.ratio > 1 ? Outcome::improved
                               : Outcome::changed,
            fmt::format("{:.3f} times as fast ({:.3f} to {:.3f})", *rates.ratio, *rates.ratio_low,
                        *rates.ratio_high)};
}

}  // namespace quantgate
