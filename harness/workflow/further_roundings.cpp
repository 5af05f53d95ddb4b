#include "harness/workflow/further_roundings.h"

#include <algorithm>
#include <cmath>

#include "harness/checks/models/roundings.h"
#include "harness/judge/rounding.h"
#include "harness/judge/verdict.h"
#include "model/kinship.h"

namespace quantgate {
namespace {

constexpr size_t kMostCases = 3;
constexpr int kStep = 16;
constexpr int kMostRoundings = 160;
/// Of CPU time for each side and case, by the cost that is estimated. --full has ten times as much.
constexpr double kSeconds = 60;
/// At this standard error, a fall of 3% is significant 9 times in 10.
constexpr double kWantedError = 0.008;
/// A few tipped ties leave the plain estimate precise.
constexpr double kLeastRedrawn = 0.02;

/// How many roundings the budget allows; none if the case cannot have them.
int most_roundings(Measurement& side, const CaseId& id, bool full) {
    const auto planned =
        std::ranges::find(side.cases(), id, [](const Case& c) { return c.task.id; });
    const auto job =
        planned == side.cases().end() ? std::nullopt : planned->task.job.as<ScoreJob>();
    if (!job || !job->file.recipe || job->text.chat || side.build().target().emulated()) {
        return 0;
    }
    const Gguf source(job->file.source.path());
    const double each = seconds_to_quantize(source, planned->type) +
                        side.model(id).seconds_to_score(kChunksOfARounding);
    const int most =
        static_cast<int>(std::min<double>((full ? 10 : 1) * kSeconds / each, kMostRoundings));
    return can_be_shuffled(source) ? most / kStep * kStep : 0;
}

/// For each rewritten type or changed mix, the case that shows it most.
std::vector<CaseId> cases_to_round(const Evidence& evidence, Measurement& after, bool full) {
    std::multimap<double, std::pair<std::string, CaseId>, std::greater<>> ranked;
    for (const JudgedCase& judged : evidence.cases) {
        const auto moved = judged.change.pooled && judged.result.kind == Kind::score
                               ? requantization(judged.before.value(), judged.result)
                               : std::nullopt;
        if (moved && moved->redrawn > kLeastRedrawn && !judged.result.id.is_cache_case() &&
            most_roundings(after, judged.result.id, full) > 0) {
            const Rewriting change = rewriting(judged.before.value(), judged.result);
            ranked.insert({change.share * (judged.result.id.is_variation() ? 0.5 : 1),
                           {change.retyped ? judged.result.type : change.type, judged.result.id}});
        }
    }
    std::set<std::string> causes;
    std::vector<CaseId> ids;
    for (const auto& [share, entry] : ranked) {
        if (ids.size() < kMostCases && causes.insert(entry.first).second) {
            ids.push_back(entry.second);
        }
    }
    return ids;
}

}  // namespace

void add_roundings_until_resolved(Measurement& before, Measurement& after, bool full) {
    for (const CaseId& id :
         cases_to_round(compare_runs(&before.run(), after.run(), {}), after, full)) {
        const Result& old = before.run().results.at(id);
        const Result& now = after.run().results.at(id);
        const int most =
            std::min(most_roundings(before, id, full), most_roundings(after, id, full));
        for (int count = kStep; count <= most; count += kStep) {
            before.add_roundings(id, count);
            after.add_roundings(id, count);
            if (old.status != Status::ok || now.status != Status::ok) {
                break;
            }
            const Change change = paired_growth(old.control.roundings, now.control.roundings, 0.5);
            if (change.error < std::max(kWantedError * mean(old.control.roundings),
                                        std::abs(change.estimate) / 10)) {
                break;
            }
        }
    }
}

}  // namespace quantgate
