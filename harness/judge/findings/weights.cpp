// Findings on what is written into files: quantizers, mixes and new presets.

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "base/text.h"
#include "harness/judge/findings/causes.h"
#include "harness/judge/judge.h"
#include "harness/judge/rounding.h"

namespace quantgate {
namespace {

/// The change of a type's error over all the tensors that the models' files have of it. Without
/// those, it is that of the quantizer's large sample.
std::optional<Fact> error_fact(const std::string& type, const Cases& cases) {
    std::map<std::string, double> changes;  // by hash, as presets share tensors
    double of_sample = 0;
    for (const JudgedCase* judged : cases) {
        const Result& now = judged->result;
        for (const auto& [name, tensor] : now.tensors) {
            const auto old = judged->before->tensors.find(name);
            if (old != judged->before->tensors.end() && old->second.type == type &&
                tensor.type == type && old->second != tensor && old->second.error > 0) {
                changes[tensor.sha256] = tensor.error / old->second.error - 1;
            }
        }
        if (const Figure old = judged->before->as<QuantizerErrors>().weighted_rmse;
            now.id.name() == "bulk" && old > 0) {
            const double own = now.as<QuantizerErrors>().weighted_rmse.value_or(*old) / *old - 1;
            of_sample = std::abs(own) > std::abs(of_sample) ? own : of_sample;
        }
    }
    double change = changes.empty() ? of_sample : 0;
    for (const auto& [hash, own] : changes) {
        change += own / static_cast<double>(changes.size());
    }
    if (change == 0) {
        return std::nullopt;
    }
    return Fact{"tensor error", percent_text(change),
                changes.empty() ? "in the large sample"
                                : fmt::format("in {} tensor{} of the models", changes.size(),
                                              changes.size() > 1 ? "s" : ""),
                std::abs(change) > cases.front()->result.margin(Margin::tensor_error),
                Change{change, 0, change, change}};
}

/// The best estimate that a case has, as a fraction.
std::optional<Fact> kld_fact(const JudgedCase& judged) {
    const Changes& change = judged.change;
    const std::string preset = judged.result.id.name();
    if (change.averaged) {
        return interval_fact(
            "mean KLD", *change.averaged,
            fmt::format("in {}, over {} roundings", preset, change.averaged->roundings));
    }
    return change.pooled ? std::optional(interval_fact("mean KLD", *change.pooled, "in " + preset))
                         : std::nullopt;
}

void put_best_first(Cases& cases) {
    std::ranges::stable_sort(cases, {}, [](const JudgedCase* c) {
        return std::tuple(!c->fails, !c->change.averaged, !c->change.pooled,
                          -std::abs(c->change.tensor_error.value_or(0)));
    });
}

Direction direction_of(const Fact& fact) {
    return !fact.significant           ? Direction::unresolved
           : fact.change->estimate > 0 ? Direction::worse
                                       : Direction::better;
}

Finding quantizer_finding(const std::string& type, Cases cases) {
    put_best_first(cases);
    Finding finding{.about = About::quality, .subjects = {type}, .cases = cases};
    const std::optional<Fact> error = error_fact(type, cases);
    const auto scored = std::ranges::max_element(cases, {}, [](const JudgedCase* c) {
        return std::pair(c->change.averaged.has_value(), c->change.pooled.has_value());
    });
    const std::optional<Fact> kld = kld_fact(**scored);
    const std::optional<Fact>& deciding = kld && (kld->significant || !error) ? kld : error;
    finding.direction = deciding ? direction_of(*deciding) : Direction::unresolved;
    // Where the two go opposite ways, neither decides. A gain needs KLD at least to lean its way.
    const bool disagree = error && kld && error->significant && kld->significant &&
                          direction_of(*error) != direction_of(*kld);
    if (disagree || (error && kld && finding.direction == Direction::better &&
                     kld->change->estimate > 0 && (*scored)->change.averaged)) {
        finding.direction = Direction::unresolved;
    }
    for (const std::optional<Fact>& fact : {error, kld}) {
        finding.facts.insert(finding.facts.end(), fact ? 1 : 0, fact.value_or(Fact()));
    }
    const JudgedCase& first = *cases.front();
    const bool lost = is_lost(first) && is_loss(first.outcome);
    if (lost && finding.direction != Direction::worse) {
        finding.facts.push_back({"", fmt::format("{}: {}", first.result.id, first.detail)});
    } else if (finding.direction != Direction::unresolved) {
        const std::optional<Fact>& told =
            error && direction_of(*error) == finding.direction ? error : kld;
        finding.clause = fmt::format(
            "{}'s {} {} {}", type_name(type), &told == &error ? "error" : "mean KLD",
            finding.direction == Direction::worse ? "rose" : "fell", told->value.substr(1));
    }
    finding.direction = lost ? Direction::worse : finding.direction;
    finding.text = finding.direction == Direction::unresolved
                       ? "the quantizer writes other bytes, not shown to be better or worse"
                       : fmt::format("the quantizer writes {} tensors", name_of(finding.direction));
    if (finding.direction == Direction::unresolved) {
        constexpr double kByChance = 0.003;
        const double moved = error ? error->change->estimate : 0;
        finding.clause = std::abs(moved) < kByChance
                             ? type_name(type) + " is rounded anew with no gain or loss shown"
                             : fmt::format("{}'s error {} {} {}", type_name(type),
                                           moved > 0 ? "rose" : "fell", error->value.substr(1),
                                           disagree ? "while its KLD went the other way"
                                                    : "with no change in KLD shown");
    }
    return finding;
}

/// How ln KLD falls with each further bit among the presets near this one, before the change.
std::optional<double> slope_beside(const Diff& diff, const JudgedCase& own) {
    constexpr double kNearBits = 1;
    std::vector<double> bits;
    std::vector<double> losses;
    for (const JudgedCase& other : diff.cases_of(own.result.id.scope())) {
        const Scores scores = other.before ? other.before->scores() : Scores();
        if (!other.result.id.is_variation() && scores.kld_mean > 0 &&
            std::abs(scores.bits_per_weight.value_or(INFINITY) -
                     own.before->scores().bits_per_weight.value_or(0)) <= kNearBits) {
            bits.push_back(scores.bits_per_weight.value_or(0));
            losses.push_back(std::log(scores.kld_mean.value_or(1)));
        }
    }
    if (bits.size() < 3 || std::ranges::max(bits) - std::ranges::min(bits) < kNearBits / 2) {
        return std::nullopt;
    }
    double products = 0;
    double squares = 0;
    for (size_t i = 0; i < bits.size(); ++i) {
        products += (bits[i] - mean(bits)) * (losses[i] - mean(losses));
        squares += std::pow(bits[i] - mean(bits), 2);
    }
    return products / squares;
}

/// Holds the change in KLD to what as many bits buy by going to a neighbouring preset.
void judge_at_equal_size(const Diff& diff, const JudgedCase& judged, Finding& finding) {
    const Changes& change = judged.change;
    const double level = change.loss->kld_before.value_or(0);
    const Change own = change.averaged
                           ? Change(*change.averaged)
                           : Change{change.loss->estimate / level, 0, change.loss->low / level,
                                    change.loss->high / level};
    const double bits = judged.result.scores().bits_per_weight.value_or(0) -
                        judged.before->scores().bits_per_weight.value_or(0);
    finding.facts.push_back(interval_fact(
        "mean KLD", own,
        fmt::format("in {}, for {:+.2f} bits a weight", judged.result.id.subject(), bits)));
    const std::optional<double> slope = slope_beside(diff, judged);
    if (!slope) {
        finding.facts.push_back({"at equal size", "unknown", "without the neighbouring presets"});
        return;
    }
    const double curve = std::expm1(*slope * bits);
    finding.direction = own.high < curve  ? Direction::better
                        : own.low > curve ? Direction::worse
                                          : Direction::unresolved;
    const bool open = finding.direction == Direction::unresolved;
    finding.facts.push_back(
        {"at equal size", open ? "cannot tell" : name_of(finding.direction),
         fmt::format("(the neighbouring presets give {} for as many bits)", percent_text(curve)),
         !open, Change{curve, 0, curve, curve}});
    finding.clause += open ? ""
                      : finding.direction == Direction::better
                          ? ", and beats its neighbours at equal size"
                          : ", and loses to its neighbours at equal size";
}

double growth_of(const JudgedCase* judged) {
    return judged->result.as<FileSizes>().size_bytes.value_or(0) -
           judged->before->as<FileSizes>().size_bytes.value_or(0);
}

Finding mix_finding(const Diff& diff, const std::string& preset, Cases cases) {
    constexpr size_t kListed = 3;
    std::ranges::stable_sort(cases, {}, [](const JudgedCase* c) {
        return std::tuple(!is_lost(*c), c->result.kind != Kind::file, -std::abs(growth_of(c)));
    });
    const JudgedCase& first = *cases.front();
    Finding finding{
        .about = About::size,
        .direction = Direction::unresolved,
        .subjects = {preset},
        .text = "tensors get other types",
        .clause = preset + " has another mix of types",
        .facts = {{"", first.result.kind == Kind::file
                           ? fmt::format("{}, in {}",
                                         first_few(retyped_tensors(*first.before, first.result), 2),
                                         first.result.id.subject() == kOptions
                                             ? first.result.id.str()
                                             : first.result.id.subject())
                           : fmt::format("{}: {}", first.result.id, first.detail)}},
        .cases = cases,
        .may_be_meant = true};
    Cases published = cases;
    std::erase_if(published, [](const JudgedCase* c) { return growth_of(c) == 0; });
    for (const JudgedCase* judged :
         std::span(published).first(std::min(kListed, published.size()))) {
        const double old = judged->before->as<FileSizes>().size_bytes.value_or(NAN);
        finding.facts.push_back(
            {judged->result.id.subject(), fmt::format("{:+.0f} MiB", growth_of(judged) * 0x1p-20),
             fmt::format(
                 "({}){}", percent_text(growth_of(judged) / old),
                 published.size() > kListed && judged == published[kListed - 1]
                     ? fmt::format(", and {} more published models", published.size() - kListed)
                     : "")});
    }
    put_best_first(cases);
    const auto scored = std::ranges::max_element(cases, {}, [](const JudgedCase* c) {
        return std::tuple(c->change.of_kld(), c->change.averaged.has_value(),
                          !c->result.id.is_variation());
    });
    if ((*scored)->change.of_kld() && (*scored)->change.loss->kld_before > 0) {
        judge_at_equal_size(diff, **scored, finding);
    }
    return finding;
}

}  // namespace

Findings changed_mixes(const Diff& diff, Cases& cases) {
    Findings found;
    for (const auto& [preset, own] : take_by(cases, [](const JudgedCase& c) {
             const bool retyped =
                 c.before && c.result.status == Status::ok &&
                 (c.result.kind == Kind::file ? c.outcome == Outcome::regressed
                                              : rewriting(*c.before, c.result).retyped);
             return retyped ? c.result.type : "";
         })) {
        found.push_back(mix_finding(diff, preset, own));
    }
    return found;
}

Findings changed_quantizers(Cases& cases) {
    Findings found;
    for (const auto& [type, own] : take_by(cases, [](const JudgedCase& c) {
             return !c.before || c.before->status != Status::ok || c.result.status != Status::ok ||
                            c.outcome == Outcome::fresh
                        ? ""
                    : c.result.kind == Kind::quantizer ? c.result.type
                                                       : rewriting(*c.before, c.result).type;
         })) {
        found.push_back(quantizer_finding(type, own));
    }
    return found;
}

Findings new_presets(const Diff& diff, Cases& cases) {
    Findings found;
    const auto is_new = [&](const JudgedCase& c) {
        const auto had_it = [&](const JudgedCase& other) {
            return other.before && other.before->measured() && other.result.type == c.result.type;
        };
        return c.outcome == Outcome::fresh && !c.fails && c.result.kind == Kind::score &&
               !c.result.id.is_variation() &&
               diff.baseline_protocols.contains(c.result.id.scope()) &&
               std::ranges::none_of(diff.cases, had_it);
    };
    for (const auto& [preset, own] :
         take_by(cases, [&](const JudgedCase& c) { return is_new(c) ? c.result.type : ""; })) {
        const JudgedCase& first = *own.front();
        const Scores& scores = first.result.scores();
        const auto rank = diff.ranks.find(first.result.id);
        const std::optional<CaseId> rival =
            rank != diff.ranks.end() ? rank->second.beaten_by : std::nullopt;
        const std::string size =
            fmt::format("{:.2f} bits a weight", scores.bits_per_weight.value_or(NAN));
        found.push_back(
            {.about = About::quality,
             .direction = rival ? Direction::worse : Direction::unresolved,
             .subjects = {preset},
             .text = rival ? fmt::format("the preset is new, and the smaller {} loses less",
                                         rival->name())
                           : "the preset is new, and no smaller one is shown to lose less",
             .clause = fmt::format("{} is new, with a mean KLD of {:.3g} at {}", preset,
                                   scores.kld_mean.value_or(NAN), size),
             .cases = own,
             .of_a_new_preset = true});
    }
    return found;
}

}  // namespace quantgate
