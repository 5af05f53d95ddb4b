#include "harness/judge/verdict.h"

#include <algorithm>

#include <fmt/ranges.h>

#include "base/text.h"
#include "harness/judge/cases.h"
#include "harness/judge/source_gaps.h"

namespace quantgate {
namespace {

using Words = std::vector<std::string>;

void apply_expectations(Evidence& evidence) {
    std::set<std::string> unused(evidence.expectations.begin(), evidence.expectations.end());
    Words excused;
    const auto expects = [&](const std::string& id) {
        bool any = false;
        for (const std::string& glob : evidence.expectations) {
            // Another CPU's case has its name after an @.
            if (matches_glob(glob, id) || matches_glob(glob + "@*", id)) {
                unused.erase(glob);
                any = true;
            }
        }
        excused.insert(excused.end(), any ? 1 : 0, id);
        return any;
    };
    for (JudgedCase& judged : evidence.cases) {
        if (judged.fails && judged.outcome != Outcome::fault && expects(judged.result.id)) {
            judged.fails = false;
            judged.expected = true;
        }
    }
    for (Unchecked& gap : evidence.unchecked) {
        if (gap.effect == Effect::blocking && gap.id != kWholeRun && expects(gap.id)) {
            gap.effect = Effect::worth_knowing;
            gap.expected = true;
        }
    }
    Words& notes = evidence.warnings;
    if (!unused.empty()) {
        notes.push_back(
            fmt::format("expected, but with nothing to excuse: {}", fmt::join(unused, ", ")));
    }
    if (!excused.empty()) {
        notes.insert(notes.begin(), "excused as expected: " + first_few(excused, 6));
    }
}

Words obstacles_in(const Evidence& evidence) {
    Words found(evidence.grounds == Grounds::none ? 1 : 0, evidence.why_no_grounds);
    std::map<std::string, std::vector<const Unchecked*>> kinds;
    for (const Unchecked& gap : evidence.unchecked) {
        if (gap.effect == Effect::blocking && gap.id == kWholeRun) {
            found.push_back(gap.why.text());
        } else if (gap.effect == Effect::blocking) {
            kinds[gap.why.topic].push_back(&gap);
        }
    }
    for (const auto& [kind, gaps] : kinds) {
        Words others;
        for (const Unchecked* gap : std::span(gaps).subspan(1)) {
            others.push_back(gap->id);
        }
        found.push_back(fmt::format(
            "{}: {}{}. If that is meant, add --expect {}", gaps[0]->id, gaps[0]->why.text(),
            others.empty() ? "" : ". Likewise " + first_few(others, 4), shell_word(gaps[0]->id)));
    }
    return found;
}

}  // namespace

Diff::Diff(Evidence evidence, Decision decision, Words obstacles)
    : Evidence(std::move(evidence)), decision_(decision), obstacles_(std::move(obstacles)) {}

std::string Diff::inconclusive() const {
    return decision_ == Decision::no_verdict ? fmt::to_string(fmt::join(obstacles_, "\n")) : "";
}

Diff decide(Evidence evidence) {
    std::ranges::move(gaps_in_change(evidence), std::back_inserter(evidence.unchecked));
    apply_expectations(evidence);
    Words obstacles = obstacles_in(evidence);
    const Decision decision = evidence.has_failure() ? Decision::fail
                              : obstacles.empty()    ? Decision::pass
                                                     : Decision::no_verdict;
    return {std::move(evidence), decision, std::move(obstacles)};
}

Verdict verdict_of(const Diff& diff) {
    Verdict verdict{.decision = diff.decision(), .expected = diff.expectations};
    for (const JudgedCase& judged : diff.cases) {
        if (judged.fails) {
            // Another CPU's results are not stored, so its failures hold against any baseline.
            verdict.failures[judged.result.id] = {
                judged.outcome,
                digest_of(judged.result.id.cpu().empty() ? judged.before : std::nullopt),
                judged.detail};
        }
    }
    for (const Unchecked& gap : diff.unchecked) {
        if (gap.effect == Effect::blocking) {
            verdict.blocked.emplace(gap.id, gap.why);
        }
    }
    return verdict;
}

}  // namespace quantgate
