#include "harness/judge/history.h"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "base/text.h"
#include "harness/judge/conclusive.h"
#include "harness/judge/large_loss.h"
#include "harness/record/faults.h"
#include "harness/record/protocols.h"

namespace quantgate {
namespace {

/// Takes the run by value, so that its own verdict can be kept apart from these.
Evidence judged_against(Run before, Run after) {
    before.protocols.insert(after.protocols.begin(),
                            after.protocols.end());  // scopes new in this run
    after.verdict = {};
    return compare_runs(&before, after, {});
}

std::map<CaseId, Judgement> by_id(const Evidence& diff) {
    std::map<CaseId, Judgement> found;
    for (const JudgedCase& judged : diff.cases) {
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
                    return entry.first.scope() == scope;
                });
                kept->protocols[scope] = protocol;
            }
        }
    }
}

void History::follow(const Result& result) {
    for (const auto& [name, figure] : {std::pair{"kld_mean", result.scores().kld_mean},
                                       {"ppl", result.scores().ppl},
                                       {"accuracy", result.as<TaskScores>().accuracy},
                                       {"per_second", result.as<Rates>().per_second}}) {
        if (result.status == Status::ok && figure &&
            trends.try_emplace(result.id, Trend{name}).first->second.figure == name) {
            std::vector<double>& values = trends[result.id].values;
            values.resize(runs.size(), NAN);
            values.back() = *figure;
        }
    }
}

/// A run may have failed on more chunks than its neighbours have, or against a baseline that is
/// better than any of them.
void History::add_own_verdict(const std::string& name, const Run& run) {
    for (const auto& [id, failure] : run.verdict.failures) {
        const auto told = [&, &id = id](const Move& move) {
            return move.id == id && move.run == name && move.fails;
        };
        if (!failing_.contains(id) && std::ranges::none_of(moves, told)) {
            moves.push_back({id, name, "", failure.outcome, false,
                             "as judged when it was measured: " + failure.detail, true});
        }
    }
    std::erase_if(failing_, [&](const CaseId& id) { return run.results.contains(id); });
    for (const auto& [id, failure] : run.verdict.failures) {
        failing_.insert(id);
    }
    if (run.verdict.decision == Decision::no_verdict) {
        obstacles_.push_back({kWholeRun, {name + " could not be judged when it was measured"}});
    }
}

void History::add_commits(Move& move, const Run& run) const {
    const std::string good = field_of(commits_, move.since);
    const std::string bad = field_of(commits_, move.run);
    if (is_hex(good, good.size()) && is_hex(bad, bad.size()) && !good.empty() && !bad.empty() &&
        good != bad) {
        move.good = good;
        move.bad = bad;
        const std::string suite = field_of(run.provenance, "suite");
        move.bisect =
            !move.fails
                ? ""
                : fmt::format("quantgate bisect --good {:.12} --bad {:.12}{} --filter {}", good,
                              bad, suite == "quick" ? "" : " --suite " + shell_word(suite),
                              shell_word(move.id.str()));
    }
}

void History::add(const std::string& name, const Run& run) {
    runs.push_back(name);
    commits_[name] = field_of(run.provenance, "commit");
    restart_unlike_scopes(name, run);
    const Evidence step_diff = judged_against(latest_, run);
    const auto steps = by_id(step_diff);
    for (const JudgedCase& judged : step_diff.cases) {
        if (judged.undecided && !run.verdict.failures.contains(judged.result.id)) {
            unchecked.push_back({judged.result.id,
                                 {judged.unchecked.topic,
                                  fmt::format("{} (at {})", judged.unchecked.particulars, name)},
                                 Effect::worth_knowing});
        }
    }
    for (const std::string& why :
         {lost_verdict(step_diff, run), unknown_model(step_diff, latest_, run)}) {
        obstacles_.insert(obstacles_.end(), why.empty() ? 0 : 1, {kWholeRun, {name, why}});
    }
    for (const Unchecked& gap : losses_not_ruled_out(step_diff.cases)) {
        if (!run.verdict.failures.contains(CaseId(gap.id))) {
            obstacles_.push_back({kWholeRun, {name, gap.id + ": " + gap.why.text()}});
        }
    }
    for (const auto& [id, judgement] : by_id(judged_against(anchors_, run))) {
        const auto now = run.results.find(id);
        if (now == run.results.end() || now->second.status != Status::skipped ||
            judgement.outcome == Outcome::missing) {
            const Result& result = latest_.results[id] =
                now != run.results.end() ? now->second
                                         : Result{.id = id,
                                                  .type = anchors_.results.at(id).type,
                                                  .kind = anchors_.results.at(id).kind,
                                                  .status = Status::absent};
            const bool anchored = anchors_.results.contains(id);
            const bool known =
                result.status == Status::fault &&
                (!result.reason.empty() ||
                 (anchored && !standing_of(&anchors_.results.at(id), result, true).reason.empty()));
            // A step can be beyond the margin while the way from the anchor is not.
            const Judgement& step = steps.contains(id) ? steps.at(id) : judgement;
            const bool stepped = step.outcome <= Outcome::improved;
            const bool moved = (stepped || judgement.outcome <= Outcome::improved) && !known;
            if (moved) {
                const Judgement& shown = stepped ? step : judgement;
                moves.push_back({id, name,
                                 stepped && anchored ? latest_names_[id] : anchor_names_[id],
                                 shown.outcome, !stepped, shown.detail});
                add_commits(moves.back(), run);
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
    anchors_.provenance = latest_.provenance = run.provenance;
    add_own_verdict(name, run);
    for (auto& [id, trend] : trends) {
        trend.values.resize(runs.size(), NAN);
    }
}

Diff History::verdict() const {
    Evidence evidence{.grounds = latest_.results.empty() ? Grounds::none : Grounds::cases,
                      .unchecked = obstacles_};
    for (const Move& move : moves) {
        evidence.cases.push_back({{move.outcome}, {.id = move.id}, {}, {}, {}, move.fails});
    }
    return decide(std::move(evidence));
}

}  // namespace quantgate
