#include "harness/judge/history.h"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>
#include "harness/record/protocols.h"

namespace quantgate {
namespace {

std::map<std::string, Judgement> judgements(Run before, const Run& after) {
    before.protocols.insert(after.protocols.begin(),
                            after.protocols.end());  // scopes new in this run
    std::map<std::string, Judgement> found;
    for (const JudgedCase& judged : diff_runs(&before, after, {}).cases) {
        found[judged.result.id] = static_cast<const Judgement&>(judged);
    }
    return found;
}

}  // namespace

void History::restart_unlike_scopes(const std::string& name, const Run& run) {
    for (const auto& [scope, protocol] : run.protocols) {
        const Fields& old = anchors_.protocols.emplace(scope, protocol).first->second;
        if (const auto unlike = differences(old, protocol);
            !unlike.empty() && !tokenization_changed(old, protocol)) {
            notes.push_back(fmt::format("{} starts anew at {}, under another protocol: {}", scope,
                                        name, fmt::join(unlike, "; ")));
            for (Run* kept : {&anchors_, &latest_}) {
                std::erase_if(kept->results, [&scope = scope](const auto& entry) {
                    return scope_of(entry.first) == scope;
                });
                kept->protocols[scope] = protocol;
            }
        }
    }
}

void History::follow(const Result& result) {
    for (const char* figure : {"kld_mean", "ppl", "accuracy", "per_second"}) {
        if (result.status == Status::ok && result.figures.contains(figure) &&
            trends.try_emplace(result.id, Trend{figure}).first->second.figure == figure) {
            std::vector<double>& values = trends[result.id].values;
            values.resize(runs.size(), NAN);
            values.back() = result.figures.at(figure);
        }
    }
}

void History::add(const std::string& name, const Run& run) {
    runs.push_back(name);
    restart_unlike_scopes(name, run);
    const auto steps = judgements(latest_, run);
    for (const auto& [id, judgement] : judgements(anchors_, run)) {
        const auto now = run.results.find(id);
        if (now == run.results.end() || now->second.status != Status::skipped) {
            const Result& result = latest_.results[id] =
                now != run.results.end() ? now->second
                                         : Result{.id = id,
                                                  .type = anchors_.results.at(id).type,
                                                  .kind = anchors_.results.at(id).kind,
                                                  .status = Status::absent};
            const bool anchored = anchors_.results.contains(id);
            const bool old_fault = anchored && result.status == Status::fault &&
                                   anchors_.results.at(id).cause == result.cause;
            const bool accepted = result.status == Status::fault && !result.reason.empty();
            // A step can be beyond the margin while the way from the anchor is not.
            const Judgement& step = steps.contains(id) ? steps.at(id) : judgement;
            const bool stepped = step.outcome <= Outcome::improved;
            const bool moved =
                (stepped || judgement.outcome <= Outcome::improved) && !old_fault && !accepted;
            if (moved) {
                const Judgement& shown = stepped ? step : judgement;
                moves.push_back({id, name,
                                 stepped && anchored ? latest_names_[id] : anchor_names_[id],
                                 shown.outcome, !stepped, shown.detail});
            }
            if (moved || !anchored || result.status != anchors_.results.at(id).status) {
                anchors_.results[id] = result;
                anchor_names_[id] = name;
            }
            latest_names_[id] = name;
            follow(result);
        }
    }
    for (const auto& [scope, protocol] : run.protocols) {
        anchors_.protocols[scope] = latest_.protocols[scope] = protocol;
    }
    for (auto& [id, trend] : trends) {
        trend.values.resize(runs.size(), NAN);
    }
}

bool History::passed() const {
    return std::ranges::none_of(moves,
                                [](const Move& move) { return move.outcome <= Outcome::missing; });
}

}  // namespace quantgate
