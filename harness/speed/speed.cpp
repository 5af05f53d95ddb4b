#include "harness/speed/speed.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/table.h"
#include "harness/diff/judge.h"
#include "harness/speed/workloads.h"
#include "harness/stats/paired.h"

namespace quantgate {
namespace {

/// A round times each side twice, as ABBA, so that a drifting clock speed cancels.
constexpr size_t kRounds = 6;

/// The logarithm of a side's rate, by round.
using Timings = std::vector<double>;

double typical(const Timings& timings) {
    return std::exp(std::reduce(timings.begin(), timings.end()) / kRounds);
}

Metrics compare_timings(const Timings& before, const Timings& after, double chance) {
    const Change change = paired_difference(before, after, chance);
    return {{"before_per_second", typical(before)},
            {"ratio", std::exp(change.estimate)},
            {"ratio_low", std::exp(change.low)},
            {"ratio_high", std::exp(change.high)}};
}

}  // namespace

void measure_speed(Measurement* before, Measurement& after, std::optional<double> margin) {
    const std::vector<Case> cases = plan_speed(after);
    std::vector<Lane> lanes{{after.rig().target}};
    std::ranges::transform(cases, std::back_inserter(lanes[0].tasks), &Case::task);
    if (before != nullptr) {
        lanes.push_back({before->rig().target});
        std::ranges::transform(plan_speed(*before), std::back_inserter(lanes[1].tasks),
                               &Case::task);
    }
    std::vector<Turn> turns;
    for (size_t i = 0; i < cases.size(); ++i) {
        const auto twin = std::ranges::find(lanes.back().tasks, cases[i].task.id, &Task::id);
        const Turn ours{0, i};
        const Turn theirs{1, static_cast<size_t>(twin - lanes.back().tasks.begin())};
        const bool paired = before != nullptr && twin != lanes.back().tasks.end();
        for (size_t round = 0; round < kRounds; ++round) {
            std::ranges::copy(paired ? std::vector{theirs, ours, ours, theirs} : std::vector{ours},
                              std::back_inserter(turns));
        }
    }
    const std::vector<Isolated> answers = run_alone(lanes, turns, "timing");

    std::map<std::string, std::array<Timings, 2>> timings;
    std::map<std::string, Fault> faults;
    for (size_t i = 0; i < turns.size(); ++i) {
        const std::string& id = lanes[turns[i].lane].tasks[turns[i].task].id;
        if (const auto rate = parse_number(answers[i].payload)) {
            timings[id].at(turns[i].lane).push_back(std::log(*rate));
        } else if (answers[i].fault && turns[i].lane == 0) {
            faults.emplace(id, *answers[i].fault);
        }
    }
    const auto by_round = [](const Timings& all) {
        Timings means(kRounds);
        for (size_t i = 0; i < all.size(); ++i) {
            means[i * kRounds / all.size()] += all[i] * kRounds / static_cast<double>(all.size());
        }
        return means;
    };
    // A report has 95% intervals. A gate shares its chance of a false alarm among the cases.
    const double chance =
        margin ? kFalseAlarmRate / static_cast<double>(std::max<size_t>(cases.size(), 1)) : 0.025;
    for (const Case& planned : cases) {
        const auto& [ours, theirs] = timings[planned.task.id];
        Result& result =
            after.run().results[planned.task.id] = {.id = planned.task.id, .type = planned.type};
        if (faults.contains(result.id)) {
            result.fail(faults.at(result.id));
        } else if (ours.empty()) {
            result.status = Status::skipped;
            result.detail = "the device does not support the operation";
        } else {
            result.metrics = theirs.size() == ours.size()
                                 ? compare_timings(by_round(theirs), by_round(ours), chance)
                                 : Metrics();
            result.metrics.merge(margin ? Metrics{{"margin_speed", *margin}} : Metrics());
            result.metrics["per_second"] = typical(by_round(ours));
        }
    }
}

}  // namespace quantgate
