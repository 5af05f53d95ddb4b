#include "harness/judge/arrival.h"

#include <algorithm>
#include <cmath>

#include <fmt/ranges.h>

#include "base/text.h"
#include "harness/judge/cases.h"
#include "harness/judge/findings/causes.h"
#include "harness/record/faults.h"
#include "harness/record/protocols.h"

namespace quantgate {
namespace {

bool still_lacks(const Event& event, const CaseId& id) {
    const auto loss = event.losses.find(id);
    return event.is_open() && loss != event.losses.end() && !loss->second.mended;
}

/// Fit to be a file's name, a part of an address and a word of a shell.
std::string event_id(const std::string& run, const std::string& subject) {
    std::string id = lower(run.substr(0, 60) + "-" + subject.substr(0, 40));
    std::ranges::replace_if(
        id, [](unsigned char c) { return std::isalnum(c) == 0 && c != '_'; }, '-');
    return id.starts_with('-') ? "run" + id : id;
}

/// What one more run does to a history.
class Arrival {
  public:
    Arrival(History& history, const Run& run)
        : history_(history), run_(run), now_(history.nights.size() - 1) {}

    void settle() {
        restart_unlike_scopes();
        find_changes();
        for (Event& event : history_.events) {
            if (event.is_open()) {
                review(event);
            }
        }
        const Diff diff = decide(evidence());
        for (const Finding& finding : losses_in(diff)) {
            record(finding, diff);
        }
        remember();
    }

  private:
    [[nodiscard]] const Night& night(size_t index) const { return history_.nights.at(index); }

    void restart_unlike_scopes() {
        for (const auto& [scope, protocol] : run_.protocols) {
            const Fields old =
                history_.latest.earlier.protocols.emplace(scope, protocol).first->second;
            const auto unlike = differences(old, protocol);
            if (unlike.empty() || tokenization_changed(old, protocol)) {
                continue;
            }
            history_.notes.push_back(fmt::format("{} starts anew at {}, under another protocol: {}",
                                                 scope, night(now_).name, fmt::join(unlike, "; ")));
            std::vector all{&history_.anchors.earlier, &history_.latest.earlier};
            for (Event& event : history_.events) {
                all.push_back(&event.before);
            }
            for (Earlier* kept : all) {
                std::erase_if(kept->results, [&scope = scope](const auto& entry) {
                    return entry.first.scope() == scope;
                });
                kept->protocols.erase(scope);
            }
        }
    }

    [[nodiscard]] bool differs(const Result& result) const {
        const auto found = history_.latest.earlier.results.find(result.id);
        if (found == history_.latest.earlier.results.end()) {
            return true;
        }
        const Result& old = found->second;
        return result.kind == Kind::search || result.as<Rates>().ratio ||
               old.status != result.status || old.hashes != result.hashes ||
               (result.status == Status::fault && standing_of(&old, result, true).beyond);
    }

    /// Only what changed is judged again, but a model's cases need each other.
    void find_changes() {
        tonight_ = {.provenance = run_.provenance,
                    .protocols = run_.protocols,
                    .verdict = {.unrecorded = run_.verdict.unrecorded}};
        for (const auto& [id, old] : history_.latest.earlier.results) {
            if (old.measured() && old.kind != Kind::speed && !run_.results.contains(id) &&
                run_.selection.covers(id, old.type)) {
                tonight_.results[id] = {.id = id,
                                        .type = old.type,
                                        .kind = old.kind,
                                        .status = Status::absent,
                                        .detail = "the build does not offer it"};
                changed_.insert(id);
            }
        }
        // A run may have failed on more chunks than its neighbours have, or against a baseline
        // that is better than any of them.
        for (const auto& [id, failure] : run_.verdict.failures) {
            if (!history_.failing.contains(id) &&
                std::ranges::none_of(history_.events,
                                     [&id = id](const Event& e) { return still_lacks(e, id); })) {
                new_failures_[id] = failure;
                changed_.insert(id);
            }
        }
        for (const auto& [id, result] : run_.results) {
            if (differs(result)) {
                changed_.insert(id);
            }
        }
        const bool of_models = std::ranges::count(changed_, Family::models, &CaseId::family) > 0;
        for (const auto& entry : run_.results) {
            if (changed_.contains(entry.first) ||
                (of_models && entry.first.family() == Family::models)) {
                tonight_.results.insert(entry);
            }
        }
    }

    /// `judged` holds the case to what it was before the event.
    [[nodiscard]] bool is_mended(const Loss& loss, const JudgedCase& judged) const {
        const Result& result = judged.result;
        const bool had_a_fault = judged.before && judged.before->status == Status::fault;
        if (judged.fails || !result.measured() ||
            (result.status == Status::fault && !had_a_fault)) {
            return false;
        }
        if (loss.trial) {
            return passed_trial(run_, result, *loss.trial);
        }
        if (judged.outcome == Outcome::identical || digest_of(result) == loss.against) {
            return true;
        }
        const bool compared = judged.before && judged.before->measured();
        return !run_.verdict.failures.contains(result.id) &&
               (compared || loss.outcome == Outcome::fault || loss.outcome == Outcome::missing);
    }

    void review(Event& event) {
        if (std::ranges::none_of(changed_,
                                 [&](const CaseId& id) { return event.losses.contains(id); })) {
            return;
        }
        Evidence evidence;
        for (JudgedCase& judged : event.before.judge(tonight_)) {
            const auto loss = event.losses.find(judged.result.id);
            if (loss != event.losses.end() && changed_.contains(judged.result.id) &&
                judged.outcome != Outcome::skipped) {
                loss->second.mended = is_mended(loss->second, judged);
                if (loss->second.mended) {
                    return_to(event, judged);
                }
            }
            if (judged.before || loss != event.losses.end()) {
                evidence.cases.push_back(std::move(judged));
            }
        }
        const Diff diff = decide(std::move(evidence));
        if (is_fixed(event)) {
            end(event, diff);
        } else if (const auto still = losses_in(diff);
                   still.size() == 1 && still[0].text == event.text &&
                   std::ranges::all_of(event.losses, [&](const auto& loss) {
                       return loss.second.mended || diff.find(loss.first) != nullptr;
                   })) {
            event.describe(still.front());
        }
    }

    /// A case that a later event has broken too cannot tell, and a search counts only by itself.
    [[nodiscard]] bool is_fixed(const Event& event) const {
        const bool searched = event.seed().has_value();
        const auto later = std::span(history_.events).subspan(&event - history_.events.data() + 1);
        bool any = false;
        for (const auto& [id, loss] : event.losses) {
            any |= loss.mended;
            if (!loss.mended && (searched || !loss.trial) &&
                std::ranges::none_of(later,
                                     [&id = id](const Event& e) { return still_lacks(e, id); })) {
                return false;
            }
        }
        return any;
    }

    /// Going back is no new loss, though a file may shrink or a figure rise by it.
    void return_to(const Event& event, const JudgedCase& judged) {
        const CaseId& id = judged.result.id;
        if (returned_.insert(id).second) {
            history_.anchors.earlier.results[id] = judged.before.value_or(judged.result);
            history_.anchors.nights[id] = now_;
            history_.moves.push_back({id, night(now_), event.began, Outcome::improved, false,
                                      "it is no worse than before " + event.began.name});
        }
    }

    void end(Event& event, const Diff& against_before) {
        event.state = State::fixed;
        event.ended = night(now_);
        for (const JudgedCase& judged : against_before.cases) {
            if (!judged.fails && changed_.contains(judged.result.id)) {
                return_to(event, judged);
            }
        }
        for (Event& other : history_.events) {
            for (const auto& [id, old] : event.before.results) {
                if (&other > &event && still_lacks(other, id) && event.losses.contains(id)) {
                    other.before.results[id] = old;
                }
            }
        }
        event.before = {};
    }

    /// Each case against the run before, or against its anchor where only that shows a move.
    Evidence evidence() {
        const Evidence from_anchors{.cases = history_.anchors.earlier.judge(tonight_)};
        tonight_.verdict.failures = new_failures_;
        Evidence all{.expectations = run_.verdict.expected};
        for (JudgedCase& judged : history_.latest.earlier.judge(tonight_)) {
            const CaseId id = judged.result.id;
            if (!changed_.contains(id) || returned_.contains(id)) {
                if (judged.outcome == Outcome::identical && !judged.fails) {
                    all.cases.push_back(std::move(judged));
                }
                continue;
            }
            const auto moved = [](const JudgedCase& c) {
                return c.fails || (c.outcome == Outcome::improved && c.result.kind != Kind::search);
            };
            const JudgedCase* whole = from_anchors.find(id);
            if (whole != nullptr && !moved(judged) && moved(*whole) && judged.before &&
                judged.before->status == judged.result.status) {
                drifted_.insert(id);
                judged = *whole;
            }
            judged.undecided &= whole == nullptr || whole->outcome != Outcome::identical;
            note(judged, moved(judged));
            all.cases.push_back(std::move(judged));
        }
        return all;
    }

    [[nodiscard]] std::optional<size_t> night_before(const CaseId& id) const {
        const auto& nights = (drifted_.contains(id) ? history_.anchors : history_.latest).nights;
        return nights.contains(id) ? std::optional(nights.at(id)) : std::nullopt;
    }

    void note(const JudgedCase& judged, bool moved) {
        const CaseId& id = judged.result.id;
        history_.undecided.erase(id);
        if (judged.undecided && !judged.fails) {
            history_.undecided[id] = {
                id,
                {judged.unchecked.topic,
                 fmt::format("{} (at {})", judged.unchecked.particulars, night(now_).name)},
                Effect::worth_knowing};
        }
        if (moved) {
            const std::optional<size_t> since = night_before(id);
            history_.moves.push_back({id, night(now_), since ? night(*since) : Night(),
                                      judged.outcome, drifted_.contains(id), judged.detail,
                                      judged.fails});
        }
        if (judged.outcome == Outcome::skipped) {
            skipped_.insert(id);
        } else if (moved || !judged.before || judged.before->status != judged.result.status) {
            anchored_.insert(id);
        }
    }

    /// The same kind of loss is one event if it begins in one run, or goes on in the same subject.
    void record(const Finding& finding, const Diff& diff) {
        const bool drift = std::ranges::all_of(finding.cases, [&](const JudgedCase* c) {
            return !is_lost(*c) || drifted_.contains(c->result.id);
        });
        const State state = finding.fails() ? State::open : State::accepted;
        const auto known = std::ranges::find_if(history_.events, [&](const Event& e) {
            const bool shares =
                std::ranges::find_first_of(e.subjects, finding.subjects) != e.subjects.end();
            return e.state == state && e.text == finding.text &&
                   (e.began.name == night(now_).name ||
                    (e.is_open() && (shares || (drift && e.drift))));
        });
        Event& event = known != history_.events.end() ? *known : begin(finding, diff, drift);
        event.drift |= event.began.name != night(now_).name;
        event.take(finding);
        for (auto& [id, loss] : event.losses) {
            loss.against = new_failures_.contains(id) ? new_failures_.at(id).against : loss.against;
        }
        if (state == State::accepted) {
            event.state = state;
            event.ended = night(now_);
            event.remark.reason = "its run was told to --expect it";
        }
    }

    Event& begin(const Finding& finding, const Diff& diff, bool drift) {
        const std::string stem = event_id(night(now_).name, finding.subjects.front());
        Event event{.id = stem,
                    .about = finding.about,
                    .text = finding.text,
                    .began = night(now_),
                    .drift = drift};
        for (int number = 2; std::ranges::count(history_.events, event.id, &Event::id) > 0;
             ++number) {
            event.id = fmt::format("{}-{}", stem, number);
        }
        event.describe(finding);
        std::optional<size_t> since;
        for (const JudgedCase* judged : finding.cases) {
            since =
                std::max(since, is_lost(*judged) ? night_before(judged->result.id) : std::nullopt);
        }
        event.since = since ? night(*since) : now_ > 0 ? night(now_ - 1) : Night();
        const Earlier& latest = history_.latest.earlier;
        event.before = {latest.provenance, latest.protocols};
        // Its fix may take these gains away again.
        for (const JudgedCase& judged : diff.cases) {
            if (judged.outcome == Outcome::improved && judged.before) {
                event.before.results[judged.result.id] = *judged.before;
            }
        }
        return history_.events.emplace_back(std::move(event));
    }

    void remember() {
        Recalled& anchors = history_.anchors;
        Recalled& latest = history_.latest;
        const auto keep = [&](const Result& result) {
            const CaseId& id = result.id;
            if (skipped_.contains(id)) {
                return;
            }
            latest.earlier.results[id] = result;
            latest.nights[id] = now_;
            const auto anchor = anchors.earlier.results.try_emplace(id, result).first;
            if (anchored_.contains(id) || anchor->second.hashes == result.hashes) {
                anchor->second = result;
                anchors.nights[id] = now_;
            }
        };
        for (const auto& [id, result] : run_.results) {
            keep(result);
            history_.failing.erase(id);
        }
        for (const auto& [id, result] : tonight_.results) {
            if (!run_.results.contains(id)) {
                keep(result);
            }
        }
        history_.failing.insert(run_.verdict.failures.begin(), run_.verdict.failures.end());
        for (Earlier* kept : {&anchors.earlier, &latest.earlier}) {
            kept->provenance = run_.provenance;
            for (const auto& [scope, protocol] : run_.protocols) {
                kept->protocols[scope] = protocol;
            }
        }
    }

    History& history_;
    const Run& run_;
    size_t now_;
    Run tonight_;  ///< The cases to judge.
    std::map<CaseId, Failure> new_failures_;
    std::set<CaseId> changed_;
    std::set<CaseId> returned_;
    std::set<CaseId> drifted_;
    std::set<CaseId> anchored_;
    std::set<CaseId> skipped_;
};

}  // namespace

void find_events(History& history, const Run& run) {
    Arrival(history, run).settle();
}

}  // namespace quantgate
