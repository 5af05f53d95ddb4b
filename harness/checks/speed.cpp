#include "harness/checks/speed.h"

#include <algorithm>
#include <chrono>
#include <cmath>

#include "base/text.h"
#include "harness/checks/timing.h"
#include "harness/judge/judge.h"
#include "harness/run/progress.h"

namespace quantgate {
namespace {

/// A round times each side twice, as ABBA, so that a drifting clock speed cancels. Rounds go on
/// until the ratio's interval is this narrow on each side, or the time is up.
constexpr size_t kLeastRounds = 12;
constexpr double kReach = 0.01;
constexpr std::chrono::seconds kPatience(6);
/// Where a process's memory happens to lie moves its rate by up to 3%, in every round. So a change
/// below this is timed again in new processes, and the smaller of the two counts.
constexpr double kBeyondChance = 0.08;
/// On each side, so that an unchanged kernel is called faster or slower under 1 time in 100.
constexpr double kTimingAlpha = 0.0025;

/// The logarithms of a side's rates.
using Timings = std::vector<double>;

double typical(const Timings& timings) {
    return std::exp(trimmed_mean(timings, kTimingAlpha).estimate);
}

/// Of the logarithm of the rate.
Change change_between(const Timings& before, const Timings& after, double alpha) {
    std::vector<double> rounds;
    for (size_t i = 0; i + 1 < after.size(); i += 2) {
        rounds.push_back((after[i] + after[i + 1] - before[i] - before[i + 1]) / 2);
    }
    return trimmed_mean(rounds, alpha);
}

/// One build's timing cases, and a host that runs them on all the threads.
struct Side {
    explicit Side(Measurement& measurement)
        : cases(plan_speed(measurement.cases(), measurement.run(),
                           measurement.build().capabilities().types,
                           measurement.build().target().on_cpu())),
          host(measurement.build().host_starter(measurement.build().target().threads)) {}

    /// Adds a timing, if this build has the case and can do its work.
    std::optional<Fault> time(const CaseId& id, Timings& timings) {
        const auto found = std::ranges::find(cases, id, [](const Case& c) { return c.task.id; });
        if (found == cases.end()) {
            return std::nullopt;
        }
        host.begin(request_for(found->task));
        const auto reply = wire::decode<Reply>(host.collect());
        if (const double rate = reply.fault ? 0 : wire::decode<double>(reply.answer); rate > 0) {
            timings.push_back(std::log(rate));
        }
        return reply.fault;
    }

    std::vector<Case> cases;
    Host host;
};

Result time_case(const Case& planned, Side* before, Side& after, double alpha) {
    Result result{.id = planned.task.id, .type = planned.type, .kind = Kind::speed};
    Timings ours;
    Timings theirs;
    const std::vector<Side*> turns =
        before != nullptr ? std::vector{before, &after, &after, before} : std::vector{&after};
    const auto deadline = std::chrono::steady_clock::now() + kPatience;
    const auto goes_on = [&] {
        if (ours.empty() || theirs.size() != ours.size() ||
            std::chrono::steady_clock::now() > deadline) {
            return false;
        }
        const Change change = change_between(theirs, ours, alpha);
        return change.high - change.estimate > std::max(kReach, std::abs(change.estimate) / 5);
    };
    for (size_t round = 0; round < kLeastRounds || goes_on(); ++round) {
        for (Side* side : turns) {
            if (const auto fault = side->time(result.id, side == &after ? ours : theirs);
                fault && side == &after) {
                result.fail(*fault);
                return result;
            }
        }
    }
    if (ours.empty()) {
        result.status = Status::skipped;
        result.detail = "the device does not support the operation";
        return result;
    }
    if (theirs.size() == ours.size()) {
        const Change change = change_between(theirs, ours, alpha);
        result.figures = Rates{.before_per_second = typical(ours) / std::exp(change.estimate),
                               .ratio = std::exp(change.estimate),
                               .ratio_low = std::exp(change.low),
                               .ratio_high = std::exp(change.high)};
    }
    result.edit<Rates>().per_second = typical(ours);
    return result;
}

/// Infinite if only one side was timed.
double size_of_change(const Result& result) {
    return std::abs(std::log(result.as<Rates>().ratio.value_or(INFINITY)));
}

}  // namespace

void measure_speed(Measurement* before, Measurement& after, std::optional<double> margin,
                   const std::vector<std::string>& filters) {
    if (after.build().target().emulated()) {
        after.run().warnings.emplace_back("nothing was timed, as the device is emulated");
        return;
    }
    Side ours(after);
    std::erase_if(ours.cases, [&](const Case& c) {
        return !matches_any(filters, c.task.id) || after.run().results.contains(c.task.id);
    });
    const auto theirs = before != nullptr ? std::make_unique<Side>(*before) : nullptr;
    const auto count = static_cast<double>(ours.cases.size());
    // A gate shares its false alarm rate among all the cases that the
    // suite could have, so that a selection changes no verdict.
    const double most_cases = 3.0 * static_cast<double>(after.build().capabilities().types.size()) +
                              4 * std::stod(after.run().provenance.at("scored_in_suite"));
    const double alpha = margin ? kFalseAlarmRate / most_cases : kTimingAlpha;
    Progress progress("timing", ours.cases.size());
    for (size_t i = 0; const Case& planned : ours.cases) {
        progress.update(i, (count - static_cast<double>(i)) * (theirs ? 3 : 0.3), planned.task.id);
        Result& result = after.run().results[planned.task.id] =
            time_case(planned, theirs.get(), ours, alpha);
        if (size_of_change(result) < kBeyondChance &&
            judge_speed(result).outcome != Outcome::identical) {
            Side old_again(*before);
            Side new_again(after);
            const Result again = time_case(planned, &old_again, new_again, alpha);
            result = size_of_change(again) < size_of_change(result) ? again : result;
        }
        if (margin && result.status == Status::ok) {
            result.margins[Margin::speed] = *margin;
        }
        ++i;
    }
}

}  // namespace quantgate
