#include "harness/judge/event.h"

#include <algorithm>

#include "base/text.h"
#include "harness/judge/cases.h"
#include "harness/judge/conclusive.h"
#include "harness/judge/findings/causes.h"
#include "harness/judge/large_loss.h"

namespace quantgate {
namespace {

const std::string kDoubt = "a large loss is not ruled out";

/// Why the case can neither pass nor fail, or nothing.
std::string doubt_about(const JudgedCase& judged, const Run& before, const Run& after) {
    const Evidence alone{.cases = {judged}};
    const std::vector<Unchecked> gaps = losses_not_ruled_out(alone.cases);
    for (const std::string& why : {lost_verdict(alone, after), unknown_model(alone, before, after),
                                   gaps.empty() ? "" : gaps.front().why.particulars}) {
        if (!why.empty()) {
            return why;
        }
    }
    return "";
}

}  // namespace

std::vector<JudgedCase> Earlier::judge(const Run& run) const {
    Run before{.provenance = provenance, .protocols = protocols};
    before.protocols.insert(run.protocols.begin(), run.protocols.end());
    for (const auto& [id, result] : run.results) {
        if (const auto old = results.find(id); old != results.end()) {
            before.results.insert(*old);
        }
    }
    std::vector<JudgedCase> cases = judge_cases(&before, run, {.as_measured = true});
    for (JudgedCase& judged : cases) {
        const bool known = judged.result.status == Status::fault && !judged.result.reason.empty();
        judged.outcome = known ? Outcome::known : judged.outcome;
        judged.fails = is_loss(judged.outcome) || run.verdict.failures.contains(judged.result.id);
        if (!judged.fails && judged.outcome != Outcome::identical) {
            if (const std::string why = doubt_about(judged, before, run); !why.empty()) {
                judged.fails = true;
                judged.outcome = Outcome::changed;
                judged.unchecked = {kDoubt, judged.detail = why};
            }
        }
    }
    return cases;
}

std::string name_of(State state) {
    return std::array{"open", "fixed", "accepted"}.at(static_cast<size_t>(state));
}

void Event::take(const Finding& finding) {
    constexpr size_t kMostWitnesses = 6;
    for (const std::string& subject : finding.subjects) {
        subjects.insert(subjects.end(), std::ranges::count(subjects, subject) == 0 ? 1 : 0,
                        subject);
    }
    const bool first = losses.empty();
    const CaseId& best = finding.cases.front()->result.id;
    for (const JudgedCase* judged : finding.cases) {
        const Result& result = judged->result;
        if (judged->before && !losses.contains(result.id)) {
            before.results[result.id] = *judged->before;
        }
        if (!is_lost(*judged)) {
            continue;
        }
        // A preset's verdict may rest on all the models.
        const bool pooled = judged->change.pooled && result.id.name() == best.name();
        if (first && (witnesses.size() < kMostWitnesses || pooled)) {
            witnesses.push_back(result.id);
        }
        Loss& loss = losses[result.id];
        loss = {judged->outcome, judged->detail, loss.against,
                result.kind == Kind::search ? result.control.trial : std::nullopt};
    }
}

void Event::describe(const Finding& finding) {
    clause = finding.clause.empty() ? finding.text + " for " + finding.title() : finding.clause;
    facts = finding.facts;
}

bool Event::unresolved() const {
    return text == kDoubt;
}

std::optional<int64_t> Event::seed() const {
    const auto searched = [](const auto& entry) { return entry.second.trial.has_value(); };
    const auto open =
        std::ranges::find_if(losses, [](const auto& entry) { return !entry.second.mended; });
    return std::ranges::all_of(losses, searched)
               ? (open != losses.end() ? open : losses.begin())->second.trial
               : std::nullopt;
}

std::string Event::title() const {
    return Finding{.subjects = subjects}.title() + ": " + text;
}

bool spans_commits(const Night& good, const Night& bad) {
    const auto is_commit = [](const std::string& id) {
        return !id.empty() && is_hex(id, id.size());
    };
    return is_commit(good.commit) && is_commit(bad.commit) && good.commit != bad.commit;
}

std::vector<Finding> losses_in(const Diff& diff) {
    std::vector<Finding> found = findings_of(diff);
    std::erase_if(found,
                  [](const Finding& finding) { return !finding.fails() && !finding.expected(); });
    for (Finding& finding : found) {
        if (std::ranges::all_of(finding.cases, [](const JudgedCase* c) {
                return !is_lost(*c) || c->unchecked.topic == kDoubt;
            })) {
            finding.about = About::quality;
            finding.text = kDoubt;
            finding.clause.clear();
        }
    }
    return found;
}

}  // namespace quantgate
