#include "harness/judge/history.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "harness/judge/arrival.h"

namespace quantgate {
namespace {

void follow(const Result& result, size_t night, std::map<CaseId, Trend>& trends) {
    for (const auto& [name, figure] : {std::pair{"kld_mean", result.scores().kld_mean},
                                       {"ppl", result.scores().ppl},
                                       {"accuracy", result.as<TaskScores>().accuracy},
                                       {"per_second", result.as<Rates>().per_second}}) {
        if (result.status == Status::ok && figure &&
            trends.try_emplace(result.id, Trend{name, result.id.is_cache_case() ? result.id.name()
                                                                                : result.type})
                    .first->second.figure == name) {
            Trend& trend = trends.at(result.id);
            trend.values.resize(night, NAN);
            trend.values.push_back(*figure);
            trend.bits_per_weight.resize(night, NAN);
            trend.bits_per_weight.push_back(result.scores().bits_per_weight.value_or(NAN));
        }
    }
}

}  // namespace

void History::add(const std::string& name, const std::string& date, const Run& run) {
    const Fields& own = run.provenance;
    nights.push_back({name, date, field_of(own, "commit"), field_of(own, "suite")});
    find_events(*this, run);
    for (const auto& [id, result] : run.results) {
        follow(result, nights.size() - 1, trends);
    }
    for (auto& [id, trend] : trends) {
        trend.values.resize(nights.size(), NAN);
        trend.bits_per_weight.resize(nights.size(), NAN);
    }
    obstacles.clear();
    if (run.verdict.decision == Decision::no_verdict) {
        const auto& blocked = run.verdict.blocked;
        obstacles.push_back(
            {kWholeRun,
             {name + " could not be judged when it was measured",
              blocked.empty() ? ""
                              : blocked.begin()->first + ": " + blocked.begin()->second.text()}});
    }
}

void History::accept(const Remarks& remarks) {
    for (Event& event : events) {
        const auto remark = remarks.find(event.id);
        if (event.is_open() && remark != remarks.end() &&
            remark->second.accepted_in == nights.back().name) {
            event.state = State::accepted;
            event.ended = nights.back();
            event.remark.reason = remark->second.reason;
            for (const auto& [id, old] : std::exchange(event.before, {}).results) {
                anchors.earlier.results[id] = latest.earlier.results.at(id);
                anchors.nights[id] = latest.nights.at(id);
            }
        }
    }
}

void History::start_at(size_t night) {
    const auto count = static_cast<std::ptrdiff_t>(night);
    nights.erase(nights.begin(), nights.begin() + count);
    const auto is_gone = [&](const Night& one) {
        return std::ranges::count(nights, one.name, &Night::name) == 0;
    };
    std::erase_if(events, [&](const Event& e) { return !e.is_open() && is_gone(e.ended); });
    std::erase_if(moves, [&](const Move& move) { return is_gone(move.run); });
    for (auto& [id, trend] : trends) {
        for (std::vector<double>* figures : {&trend.values, &trend.bits_per_weight}) {
            figures->erase(figures->begin(), figures->begin() + count);
        }
    }
    std::erase_if(trends, [](const auto& entry) {
        return std::ranges::all_of(entry.second.values, [](double v) { return std::isnan(v); });
    });
}

Diff History::verdict() const {
    Evidence evidence{.grounds = latest.earlier.results.empty() ? Grounds::none : Grounds::cases,
                      .unchecked = obstacles};
    for (const Event& event : events) {
        if (event.is_open() && event.unresolved()) {
            evidence.unchecked.push_back(
                {kWholeRun, {event.title(), event.losses.begin()->second.detail}});
        } else if (event.is_open()) {
            evidence.cases.emplace_back().fails = true;
        }
    }
    return decide(std::move(evidence));
}

}  // namespace quantgate
