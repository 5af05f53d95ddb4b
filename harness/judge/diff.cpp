#include "harness/judge/diff.h"

#include <algorithm>
#include <climits>
#include <cmath>

#include <fmt/format.h>

#include "base/sha256.h"
#include "base/text.h"
#include "harness/judge/cases.h"
#include "harness/judge/conclusive.h"
#include "harness/judge/ranking.h"
#include "harness/record/protocols.h"

namespace quantgate {
namespace {

std::string replay_command(const JudgedCase& judged, const Run& run, const DiffOptions& options) {
    const Result& result = judged.result;
    if (value_or(judged.change, "kld_pooled_models", 1) > 1) {
        // By name, since a pattern does not select a model that another has replaced.
        std::string command = options.replay;
        for (const auto& [scope, protocol] : run.protocols) {
            if (const std::string id = scope + "/" + leaf_of(result.id);
                scope.starts_with("models/") && run.results.contains(id)) {
                command += " --filter " + shell_word(id);
            }
        }
        return command;
    }
    if (result.kind == Kind::speed) {
        return fmt::format("{} --types {}", options.replay, shell_word(result.type));
    }
    std::string command = fmt::format("{} --filter {}", options.replay, shell_word(result.id));
    if (result.kind == Kind::search && result.control.trial) {
        command += fmt::format(" --seed {}", *result.control.trial);
    }
    return command;
}

const std::string& id_of(const JudgedCase& judged) {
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
void add_unverified(const Run* before, const Run& after, Diff& diff) {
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
            const std::string why = fmt::format("unverified, as a source does not state them: {}",
                                                fmt::join(open, ", "));
            diff.warnings.push_back(fmt::format("{}: {}", scope, why));
            diff.unchecked.push_back({scope, why});
        }
    }
}

}  // namespace

std::span<const JudgedCase> Diff::cases_of(const std::string& scope) const {
    // '0' is the character after '/'.
    return {std::ranges::lower_bound(cases, scope + "/", {}, id_of),
            std::ranges::lower_bound(cases, scope + "0", {}, id_of)};
}

const JudgedCase* Diff::find(const std::string& id) const {
    const auto found = std::ranges::lower_bound(cases, id, {}, id_of);
    return found == cases.end() || found->result.id != id ? nullptr : &*found;
}

Diff diff_runs(const Run* before, const Run& after, const DiffOptions& options) {
    if (before != nullptr) {
        require_comparable(*before, after);
    }
    Diff diff{.cases = judge_cases(before, after, options),
              .provenance = after.provenance,
              .baseline_provenance = before != nullptr ? before->provenance : Fields(),
              .protocols = after.protocols,
              .warnings = after.warnings,
              .signature = signature_of(after)};
    std::vector<std::string> ids;
    std::ranges::transform(diff.cases, std::back_inserter(ids),
                           [](const JudgedCase& c) { return c.result.id; });
    require_each_matches(options.filters, ids);
    std::erase_if(diff.cases,
                  [&](const JudgedCase& c) { return !matches_any(options.filters, c.result.id); });

    std::vector<std::string> undecided;
    for (JudgedCase& judged : diff.cases) {
        if (const double kld = value_or(judged.result.figures, "kld_mean", NAN);
            options.max_kld && kld > *options.max_kld && !is_loss(judged.outcome)) {
            static_cast<Judgement&>(judged) = {
                Outcome::regressed,
                fmt::format("its mean KLD is {:.4g}, and --max-kld is {}", kld, *options.max_kld),
                judged.change};
        }
        judged.replay = replay_command(judged, after, options);
        const bool strict = options.strict && judged.result.kind != Kind::speed;
        judged.fails = strict ? judged.outcome <= Outcome::changed : is_loss(judged.outcome);
        diff.passed &= !judged.fails;
        if (!judged.unchecked.empty()) {
            diff.unchecked.push_back({judged.result.id, judged.unchecked});
        }
        undecided.insert(undecided.end(), judged.undecided ? 1 : 0, judged.result.id);
    }
    add_unverified(before, after, diff);
    if (!undecided.empty()) {
        diff.warnings.push_back(fmt::format(
            "the chunks ran out before a loss beyond the margin was shown or ruled out in {}",
            first_few(undecided, 4)));
    }
    if (diff.passed && !after.verdict.failures.empty()) {
        const auto& [id, failure] = *after.verdict.failures.begin();
        diff.warnings.push_back(fmt::format("when it was measured, the run failed {} cases against "
                                            "another baseline or under --strict, first {} as {}",
                                            after.verdict.failures.size(), id,
                                            name_of(failure.outcome)));
    }
    compare_within(diff);
    if (diff.passed) {
        diff.inconclusive = why_inconclusive(diff, before, after);
        if (options.max_kld && diff.inconclusive.empty() && after.selection.shards <= 1 &&
            std::ranges::none_of(diff.cases, [](const JudgedCase& c) {
                return c.result.figures.contains("kld_mean");
            })) {
            diff.inconclusive =
                "--max-kld has nothing to judge, as no case has a KLD; give a reference";
        }
        diff.passed = diff.inconclusive.empty();
    }
    return diff;
}

Verdict verdict_of(const Diff& diff) {
    Verdict verdict{diff.passed ? "pass" : diff.inconclusive.empty() ? "fail" : "error"};
    for (const JudgedCase& judged : diff.cases) {
        if (judged.fails) {
            // Another CPU's results are not stored, so its failures hold against any baseline.
            verdict.failures[judged.result.id] = {
                judged.outcome, digest_of(judged.cpu.empty() ? judged.before : std::nullopt),
                judged.detail};
        }
    }
    return verdict;
}

std::map<std::string, int> next_looks(const Diff& diff,
                                      const std::function<int(const JudgedCase&)>& available) {
    std::map<std::string, int> counts;
    for (const JudgedCase& judged : diff.cases) {
        if (judged.undecided && judged.result.control.chunk_budget &&
            judged.change.at("chunks") > 0) {
            const auto used = static_cast<int>(judged.change.at("chunks"));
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
