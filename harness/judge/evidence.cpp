#include "harness/judge/evidence.h"

#include <algorithm>
#include <climits>
#include <cmath>
#include <utility>

#include <fmt/ranges.h>

#include "base/sha256.h"
#include "base/text.h"
#include "harness/judge/cases.h"
#include "harness/judge/conclusive.h"
#include "harness/judge/pairing.h"
#include "harness/judge/ranking.h"
#include "harness/record/protocols.h"

namespace quantgate {
namespace {

/// A pooled case's siblings go by name, as a pattern does not select a model that another has
/// replaced.
std::string siblings_of(const JudgedCase& judged, const Run& run) {
    std::string flags;
    for (const auto& [scope, protocol] : run.protocols) {
        if (const CaseId id = scope / judged.result.id.name();
            judged.change.pooled && judged.change.pooled->models > 1 && run.results.contains(id)) {
            flags += " --filter " + shell_word(id.str());
        }
    }
    return flags;
}

void add_commands(const Run& run, const DiffOptions& options, JudgedCase& judged) {
    const Result& result = judged.result;
    const std::string id = shell_word(result.id.str());
    const std::string siblings = siblings_of(judged, run);
    judged.replay = fmt::format("quantgate {}{}{}", options.command, options.flags,
                                siblings.empty() ? " --filter " + id : siblings);
    if (result.kind == Kind::search && result.control.trial) {
        judged.replay += fmt::format(" --seed {}", *result.control.trial);
    }
    if (options.explains && result.kind == Kind::score && judged.outcome <= Outcome::changed &&
        judged.outcome != Outcome::missing && judged.outcome != Outcome::fault) {
        const bool stands_alone =
            judged.change.averaged ||
            std::abs(judged.change.tensor_error.value_or(0)) > result.margin(Margin::tensor_error);
        judged.explain = fmt::format("quantgate explain {}{}{}", id, options.flags,
                                     stands_alone ? "" : siblings);
    }
}

const std::string& text_of(const JudgedCase& judged) {
    return judged.result.id;
}

std::string signature_of(const Run& run) {
    Sha256 hash;
    for (const auto& [id, result] : run.results) {
        if (result.kind == Kind::speed) {
            continue;
        }
        hash.add(fmt::format("{} {} {}\n", id, static_cast<int>(result.status), result.cause));
        for (const auto& [name, value] : result.hashes) {
            hash.add(value);
        }
    }
    return hash.finish().substr(0, 12);
}

/// What an imported source leaves open.
void add_unverified(const Run* before, const Run& after, Evidence& evidence) {
    for (const auto& [scope, protocol] : after.protocols) {
        std::vector<std::string> open;
        const Fields old = before != nullptr && before->protocols.contains(scope)
                               ? before->protocols.at(scope)
                               : Fields();
        for (const auto& [field, text] : protocol) {
            open.insert(open.end(),
                        text == kUnverified || field_of(old, field) == kUnverified ? 1 : 0, field);
        }
        if (!open.empty()) {
            const Why why{"unverified, as a source does not state them",
                          fmt::to_string(fmt::join(open, ", "))};
            evidence.unchecked.push_back({scope, why, Effect::worth_knowing});
        }
    }
}

Effect effect_of(const JudgedCase& judged) {
    if (judged.outcome != Outcome::skipped) {
        return Effect::worth_knowing;
    }
    return !judged.result.cause.empty()                 ? Effect::blocking
           : judged.before && judged.before->measured() ? Effect::worth_knowing
                                                        : Effect::not_applicable;
}

/// What kept the run from passing when it was measured may not show in its results.
void add_stored_verdict(const Run& after, Evidence& evidence) {
    const Verdict& stored = after.verdict;
    for (const auto& [id, why] : stored.blocked) {
        if (std::ranges::none_of(evidence.unchecked, [&, &id = id](const Unchecked& gap) {
                return gap.id == id && gap.effect == Effect::blocking;
            })) {
            evidence.unchecked.push_back({id, why});
        }
    }
    const bool explained = stored.decision == Decision::no_verdict ? !stored.blocked.empty()
                                                                   : !stored.failures.empty();
    if (stored.decision.value_or(Decision::pass) != Decision::pass && !explained) {
        evidence.unchecked.push_back(
            {kWholeRun, {"the run did not pass when it was measured, and does not say why"}});
    }
    if (!stored.failures.empty() && !evidence.has_failure()) {
        const auto& [id, failure] = *stored.failures.begin();
        evidence.warnings.push_back(
            fmt::format("when it was measured, the run failed {} cases against "
                        "another baseline or under --strict, first {} as {}",
                        stored.failures.size(), id, name_of(failure.outcome)));
    }
}

/// Against another version, a loss may be upstream's own. If nothing else failed, there is then no
/// verdict.
void allow_for_version(const std::string& command, Evidence& evidence) {
    const std::string advice =
        "no shipped baseline is of this version of llama.cpp, so a "
        "difference may be upstream's own. To judge your change alone, run: " +
        command;
    evidence.warnings.insert(evidence.warnings.begin(), advice);
    // No version may have a fault, or decode stored bytes otherwise.
    const bool certain = std::ranges::any_of(evidence.cases, [](const JudgedCase& c) {
        return c.fails && (c.outcome == Outcome::fault || c.outcome == Outcome::missing ||
                           (c.result.kind == Kind::format && c.result.id.name() == "format"));
    });
    for (JudgedCase& judged : evidence.cases) {
        if (!certain && std::exchange(judged.fails, false)) {
            evidence.unchecked.push_back(
                {judged.result.id, {"other version", judged.detail + "; " + advice}});
        }
    }
}

}  // namespace

std::span<const JudgedCase> Evidence::cases_of(const CaseId& scope) const {
    // '0' is the character after '/'.
    return {std::ranges::lower_bound(cases, scope.str() + "/", {}, text_of),
            std::ranges::lower_bound(cases, scope.str() + "0", {}, text_of)};
}

const JudgedCase* Evidence::find(const CaseId& id) const {
    const auto found = std::ranges::lower_bound(cases, id.str(), {}, text_of);
    return found == cases.end() || found->result.id != id ? nullptr : &*found;
}

Evidence compare_runs(const Run* before, const Run& after, const DiffOptions& options) {
    if (before != nullptr) {
        require_comparable(*before, after);
    }
    const std::optional<Run> renamed =
        before != nullptr ? with_new_names(*before, after) : std::nullopt;
    before = renamed ? &*renamed : before;
    Evidence evidence{
        .expectations = options.expectations,
        .cases = judge_cases(before, after, options),
        .provenance = after.provenance,
        .baseline_provenance = before != nullptr ? before->provenance : Fields(),
        .protocols = after.protocols,
        .baseline_protocols = before != nullptr ? before->protocols : decltype(before->protocols)(),
        .warnings = after.warnings,
        .local_notes = after.local_notes,
        .signature = signature_of(after)};
    std::vector<std::string> ids;
    std::ranges::transform(evidence.cases, std::back_inserter(ids),
                           [](const JudgedCase& c) { return c.result.id; });
    require_each_matches(options.filters, ids);
    std::erase_if(evidence.cases,
                  [&](const JudgedCase& c) { return !matches_any(options.filters, c.result.id); });

    std::vector<std::string> undecided;
    for (JudgedCase& judged : evidence.cases) {
        if (const double kld = judged.result.scores().kld_mean.value_or(NAN);
            options.max_kld && kld > *options.max_kld && !is_loss(judged.outcome)) {
            static_cast<Judgement&>(judged) = {
                Outcome::regressed,
                fmt::format("its mean KLD is {:.4g}, and --max-kld is {}", kld, *options.max_kld),
                judged.change};
        }
        add_commands(after, options, judged);
        judged.has_reproducer = after.attachments.contains(reproducer_attachment(judged.result.id));
        const bool strict = options.strict && judged.result.kind != Kind::speed;
        judged.fails = strict ? judged.outcome <= Outcome::changed : is_loss(judged.outcome);
        judged.fails |= (before == nullptr || options.as_measured) &&
                        after.verdict.failures.contains(judged.result.id);
        if (!judged.unchecked.empty()) {
            evidence.unchecked.push_back({judged.result.id, judged.unchecked, effect_of(judged)});
        }
        undecided.insert(undecided.end(), judged.undecided ? 1 : 0, judged.result.id);
    }
    add_unverified(before, after, evidence);
    if (!undecided.empty()) {
        evidence.warnings.push_back(fmt::format(
            "the chunks ran out before a loss beyond the margin was shown or ruled out in {}",
            first_few(undecided, 4)));
    }
    add_grounds(before, after, options, evidence);
    if (!options.across_versions.empty()) {
        allow_for_version(options.across_versions, evidence);
    }
    add_stored_verdict(after, evidence);
    compare_within(evidence);
    return evidence;
}

std::map<CaseId, int> next_rounds(const Evidence& evidence,
                                  const std::function<int(const JudgedCase&)>& available) {
    std::map<CaseId, int> counts;
    for (const JudgedCase& judged : evidence.cases) {
        if (judged.undecided && judged.result.control.chunk_budget && judged.change.chunks > 0) {
            const auto used = static_cast<int>(judged.change.chunks);
            const auto budget =
                static_cast<int>(std::min<int64_t>(*judged.result.control.chunk_budget, INT_MAX));
            if (const int next = std::min({2 * used, budget, available(judged)}); next > used) {
                counts[judged.result.id] = next;
            }
        }
    }
    return counts;
}

}  // namespace quantgate
