// Findings on timings that have a ratio.

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "base/text.h"
#include "harness/judge/findings/causes.h"

namespace quantgate {
namespace {

constexpr size_t kListed = 4;

double ratio_of(const JudgedCase* judged) {
    return judged->result.as<Rates>().ratio.value_or(1);
}

Direction direction_of(const JudgedCase& judged) {
    return judged.outcome == Outcome::identical  ? Direction::unresolved
           : judged.outcome == Outcome::improved ? Direction::better
                                                 : Direction::worse;
}

std::string work_of(const CaseId& id) {
    return id.part().empty() ? id.name() : id.part();
}

/// How much faster or slower: "16%", or from twice on "2.54 times".
std::string gap_text(double ratio) {
    const double gap = std::max(ratio, 1 / ratio);
    return gap < 2 ? percent_text(gap - 1).substr(1) : fmt::format("{:.3g} times", gap);
}

std::string speed_text(double ratio) {
    return gap_text(ratio) + (ratio > 1 ? " faster" : " slower");
}

Fact speed_fact(const JudgedCase& judged, bool with_type) {
    const Rates& rates = judged.result.as<Rates>();
    const double ratio = rates.ratio.value_or(NAN);
    const double low = rates.ratio_low.value_or(NAN);
    const double high = rates.ratio_high.value_or(NAN);
    const bool shown = direction_of(judged) != Direction::unresolved;
    const std::string interval = shown
                                     ? replace_all(gap_text(ratio > 1 ? low : high), " times", "") +
                                           " to " + gap_text(ratio > 1 ? high : low)
                                     : speed_text(low) + " to " + speed_text(high);
    const CaseId& id = judged.result.id;
    return {(with_type ? type_name(judged.result.type) + " " : "") + work_of(id),
            shown ? speed_text(ratio) : "unresolved",
            fmt::format("({}){}", interval, id.part().empty() ? "" : " in " + id.subject()), shown,
            Change{1 / ratio - 1, 0, 1 / high - 1, 1 / low - 1}};
}

}  // namespace

Findings changed_speeds(Cases& cases) {
    Findings found;
    for (auto [key, own] : take_by(cases, [](const JudgedCase& c) {
             const Direction direction = direction_of(c);
             // A model's timing is mostly too noisy to tell, and its table says so.
             const bool idle = direction == Direction::unresolved && !c.result.id.part().empty();
             return !c.result.as<Rates>().ratio || idle ? ""
                    : direction == Direction::unresolved
                        ? name_of(direction)
                        : name_of(direction) + type_name(c.result.type);
         })) {
        std::ranges::stable_sort(own, std::greater(), [](const JudgedCase* c) {
            return std::pair(c->fails, std::abs(std::log(ratio_of(c))));
        });
        const JudgedCase& first = *own.front();
        Finding finding{.about = About::speed, .direction = direction_of(first), .cases = own};
        for (const JudgedCase* judged : own) {
            const std::string type = judged->result.type;
            if (std::ranges::count(finding.subjects, type_name(type), type_name) == 0) {
                finding.subjects.push_back(type);
            }
        }
        for (const JudgedCase* judged : std::span(own).first(std::min(kListed, own.size()))) {
            finding.facts.push_back(speed_fact(*judged, finding.subjects.size() > 1));
        }
        const std::string work = work_of(first.result.id);
        const std::string type = type_name(first.result.type);
        const bool quantizes = work == "quantize";
        finding.text =
            finding.direction == Direction::unresolved
                ? "no change of speed is shown"
                : fmt::format("{} is {}",
                              quantizes                        ? "the quantizer"
                              : first.result.id.part().empty() ? "a kernel"
                                                               : "the model",
                              finding.direction == Direction::better ? "faster" : "slower");
        finding.clause = fmt::format(
            "{} is {}", quantizes ? "quantizing " + type : fmt::format("{}'s {}", type, work),
            speed_text(ratio_of(&first)));
        found.push_back(finding);
    }
    return found;
}

}  // namespace quantgate
