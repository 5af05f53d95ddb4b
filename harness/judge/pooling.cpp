#include "harness/judge/pooling.h"

#include <algorithm>
#include <cmath>
#include <set>

#include <fmt/format.h>

#include "harness/judge/judge.h"

namespace quantgate {
namespace {

using Group = std::vector<JudgedCase*>;

/// Below the floor, KLD is rounding noise, and its fractions mean nothing.
bool takes_part(const JudgedCase& judged) {
    return judged.change.rounding_noise && judged.change.chunks > 1 &&
           *judged.change.loss->kld_before * judged.result.margin(Margin::kld) >
               judged.result.margin(Margin::kld_floor);
}

double relative(const JudgedCase& judged, double nats) {
    return nats / *judged.change.loss->kld_before;
}

/// A model counts by its precision. Where the models disagree more than their errors allow, the
/// interval widens by as much.
PooledChange pooled(const Group& group) {
    double precision = 0;
    double sum = 0;
    double text = 0;
    double reach_squared = 0;
    for (const JudgedCase* judged : group) {
        const double error = std::max(relative(*judged, judged->change.loss->error), 1e-6);
        const double weight = 1 / (error * error);
        const double estimate = relative(*judged, judged->change.loss->estimate);
        precision += weight;
        sum += weight * estimate;
        text +=
            weight * (1 - std::pow(relative(*judged, *judged->change.rounding_noise) / error, 2));
        reach_squared +=
            std::pow(weight * (relative(*judged, judged->change.loss->high) - estimate), 2);
    }
    const double mean = sum / precision;
    double scatter = 0;
    for (const JudgedCase* judged : group) {
        scatter += std::pow((relative(*judged, judged->change.loss->estimate) - mean) /
                                std::max(relative(*judged, judged->change.loss->error), 1e-6),
                            2) /
                   std::max(1.0, static_cast<double>(group.size()) - 1);
    }
    const double widening = std::sqrt(std::max(1.0, scatter));
    const double error = widening / std::sqrt(precision);
    const double reach = widening * std::sqrt(reach_squared) / precision;
    return {{mean, error, std::max(mean - reach, -1.0), mean + reach, reach + 1.645 * error},
            group.size(),
            text / precision};
}

std::string percent(double fraction) {
    return fmt::format("{:+.2f}%", 100 * fraction);
}

/// The mean change of the tensors' RMSE over the models that measured it.
std::optional<double> mean_error_change(const Group& group) {
    double sum = 0;
    double count = 0;
    for (const JudgedCase* judged : group) {
        sum += judged->change.tensor_error.value_or(0);
        count += judged->change.tensor_error ? 1 : 0;
    }
    return count > 0 ? std::optional(sum / count) : std::nullopt;
}

void judge_together(const Group& group) {
    PooledChange kld = pooled(group);
    const Figure error = kld.tensor_error = mean_error_change(group);
    const Result& first = group.front()->result;
    const double margin = first.margin(Margin::kld);
    const double error_margin = first.margin(Margin::tensor_error);
    const bool error_rose = error.value_or(0) > error_margin;
    const bool error_fell = error.value_or(0) < -error_margin;
    const bool kld_rose = kld.low > 0 && kld.estimate > margin;
    const bool kld_fell = kld.high < 0 && -kld.estimate > margin;
    const bool worse = error_rose || kld_rose;

    std::string told = error && !error_rose ? "; tensor error " + percent(*error) : "";
    if (group.size() > 1) {
        told = fmt::format("; over {} models, mean KLD {} ({} to {}){}", group.size(),
                           percent(kld.estimate), percent(kld.low), percent(kld.high),
                           error ? " and tensor error " + percent(*error) : "");
    }
    if ((error_rose && -kld.estimate > margin) || (error_fell && kld.estimate > margin)) {
        told += "; the tensors' error and KLD disagree, so try a larger model";
    }
    for (JudgedCase* judged : group) {
        judged->change.pooled = kld;
        judged->detail += told;
        if (judged->outcome != Outcome::regressed) {
            judged->outcome = worse      ? Outcome::regressed
                              : kld_fell ? Outcome::improved
                                         : Outcome::changed;
        }
        judged->worst_loss =
            kld.estimate + reach_of(kld.error, 1 + static_cast<double>(
                                                       group.size() * (judged->change.chunks - 1)));
        // Once rounding noise is most of the interval, more text would not narrow it.
        judged->undecided =
            judged->outcome == Outcome::changed && kld.high > margin &&
            (kld.text_share > 0.5 || judged->worst_loss > first.margin(Margin::unproven_loss));
    }
}

}  // namespace

void judge_roundings(JudgedCase& judged, double alpha) {
    constexpr double kReportAlpha = 0.0125;
    const size_t count = !judged.before ? 0
                                        : std::min(judged.before->control.roundings.size(),
                                                   judged.result.control.roundings.size());
    if (count < 2 || !judged.change.pooled ||
        judged.before->control.chunk_budget != judged.result.control.chunk_budget) {
        return;
    }
    const auto before = std::span(judged.before->control.roundings).first(count);
    const auto after = std::span(judged.result.control.roundings).first(count);
    const Change nats = paired_growth(before, after, kReportAlpha);
    const double level = mean(before);
    const Change change{nats.estimate / level, nats.error / level, nats.low / level,
                        nats.high / level, nats.detectable / level};
    judged.change.averaged = {change, after.size()};
    judged.detail +=
        fmt::format("; over {} roundings, mean KLD {} ({} to {})", after.size(),
                    percent(change.estimate), percent(change.low), percent(change.high));
    const double margin = judged.result.margin(Margin::kld);
    judged.change.averaged->disputed =
        judged.outcome == Outcome::regressed && change.high < 0 && !judged.change.size &&
        judged.change.tensor_error.value_or(0) < -judged.result.margin(Margin::tensor_error);
    if (paired_growth(before, after, alpha).low > 0 && change.estimate > margin) {
        judged.outcome = Outcome::regressed;
    } else if (judged.change.averaged->disputed) {
        judged.outcome = Outcome::changed;
    } else if (judged.outcome != Outcome::regressed) {
        judged.outcome = change.high < 0 ? Outcome::improved : Outcome::changed;
    }
    judged.undecided &= judged.outcome == Outcome::changed && change.high > margin;
    // The roundings leave out the kernels, which the file's own KLD has.
    judged.worst_loss =
        std::max(change.estimate + reach_of(change.error, static_cast<double>(after.size())),
                 judged.change.pooled->estimate);
}

void pool_models(std::vector<JudgedCase>& cases) {
    std::map<std::string, Group> groups;
    std::set<std::pair<std::string, std::string>> counted;
    for (JudgedCase& judged : cases) {
        if (!takes_part(judged)) {
            continue;
        }
        // A grid's cells share their model, and so their noise. So do two cases of the same
        // weights.
        const CaseId& id = judged.result.id;
        const std::string weights = field_of(judged.result.hashes, "tensors");
        const bool independent =
            id.setting().empty() && (weights.empty() || counted.emplace(id.name(), weights).second);
        groups[independent ? id.name() : id.str()].push_back(&judged);
    }
    for (const auto& [name, group] : groups) {
        judge_together(group);
    }
}

}  // namespace quantgate
