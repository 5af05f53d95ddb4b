#include "harness/checks/speed.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/text.h"
#include "harness/checks/timing.h"
#include "harness/judge/judge.h"
#include "harness/run/progress.h"

namespace quantgate {
namespace {

/// A round times each side twice, as ABBA, so that a drifting clock speed cancels.
constexpr size_t kRounds = 6;

/// The logarithm of a side's rate, by round.
using Timings = std::vector<double>;

double typical(const Timings& timings) {
    return std::exp(std::reduce(timings.begin(), timings.end()) / kRounds);
}

Rates compare_timings(const Timings& before, const Timings& after, double alpha) {
    const Change change = paired_difference(before, after, alpha);
    return {.before_per_second = typical(before),
            .ratio = std::exp(change.estimate),
            .ratio_low = std::exp(change.low),
            .ratio_high = std::exp(change.high)};
}

Timings by_round(const Timings& all) {
    Timings means(kRounds);
    for (size_t i = 0; i < all.size(); ++i) {
        means[i * kRounds / all.size()] += all[i] * kRounds / static_cast<double>(all.size());
    }
    return means;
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
    for (size_t turn = 0; turn < kRounds * turns.size(); ++turn) {
        Side* side = turns[turn % turns.size()];
        if (const auto fault = side->time(result.id, side == &after ? ours : theirs);
            fault && side == &after) {
            result.fail(*fault);
            return result;
        }
    }
    if (ours.empty()) {
        result.status = Status::skipped;
        result.detail = "the device does not support the operation";
        return result;
    }
    if (theirs.size() == ours.size()) {
        result.figures = compare_timings(by_round(theirs), by_round(ours), alpha);
    }
    result.edit<Rates>().per_second = typical(by_round(ours));
    return result;
}

void keep_only(const std::set<std::string>& types, std::vector<Case>& cases) {
    std::string model;
    std::erase_if(cases, [&](const Case& planned) {
        const CaseId& id = planned.task.id;
        const bool of_model = !id.part().empty();
        const std::string subject = id.subject() + id.setting();
        model = model.empty() && of_model ? subject : model;
        return !types.contains(lower(planned.type)) ||
               (of_model ? subject != model : id.name() != "quantize");
    });
}

}  // namespace

void measure_speed(Measurement* before, Measurement& after, std::optional<double> margin,
                   const std::set<std::string>& only) {
    if (after.build().target().emulated()) {
        after.run().warnings.emplace_back("nothing was timed, as the CPU is emulated");
        return;
    }
    Side ours(after);
    if (!only.empty()) {
        keep_only(only, ours.cases);
    }
    const auto theirs = before != nullptr ? std::make_unique<Side>(*before) : nullptr;
    const auto count = static_cast<double>(ours.cases.size());
    // A report has 95% intervals. A gate shares its false alarm rate among all the cases that the
    // suite could have, so that a selection changes no verdict.
    const double most_cases = 3.0 * static_cast<double>(after.build().capabilities().types.size()) +
                              4 * std::stod(after.run().provenance.at("scored_in_suite"));
    const double alpha = margin ? kFalseAlarmRate / most_cases : 0.025;
    Progress progress("timing", ours.cases.size());
    for (size_t i = 0; const Case& planned : ours.cases) {
        progress.update(i, (count - static_cast<double>(i)) * (theirs ? 2.4 : 0.6),
                        planned.task.id);
        Result& result = after.run().results[planned.task.id] =
            time_case(planned, theirs.get(), ours, alpha);
        if (margin && result.status == Status::ok) {
            result.margins[Margin::speed] = *margin;
        }
        ++i;
    }
}

}  // namespace quantgate
