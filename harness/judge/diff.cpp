#include "harness/judge/diff.h"

#include <algorithm>
#include <array>
#include <climits>

#include "base/error.h"
#include "base/sha256.h"
#include "base/table.h"
#include "base/text.h"
#include "harness/judge/judge.h"
#include "harness/record/protocols.h"

namespace quantgate {
namespace {

std::string fault_text(const Result& result) {
    return fmt::format("{}: {}", result.cause, result.detail);
}

bool measured(const Result& result) {
    return result.status == Status::ok || result.status == Status::fault;
}

class Judge {
  public:
    Judge(const Run* before, const Run& after) : before_(before), after_(after) {
        // A run may be one part of a gate, and has then only its share of the chance.
        const double parts =
            std::max(1.0, parse_number(Fields(after.provenance)["one_of"]).value_or(1));
        const auto share = [&](bool benchmarks) {
            const auto count = std::ranges::count_if(after.results, [&](const auto& entry) {
                const Result& result = entry.second;
                return benchmarks ? !result.answers.empty()
                                  : !result.chunks.empty() || result.kind == Kind::imported;
            });
            return kFalseAlarmRate / parts / static_cast<double>(std::max<ptrdiff_t>(count, 1));
        };
        alpha_ = share(false);
        benchmark_alpha_ = share(true);
    }

    [[nodiscard]] Judgement operator()(const std::optional<Result>& old,
                                       const Result& result) const {
        if (result.status == Status::fault) {
            return judge_fault(old, result);
        }
        if (!measured(result)) {
            const bool lost = result.status == Status::absent && old && measured(*old);
            return {lost ? Outcome::missing : Outcome::skipped, result.detail};
        }
        if (result.kind == Kind::speed) {
            return judge_speed(result);
        }
        if (!old || !measured(*old)) {
            return {Outcome::fresh, result.detail};
        }
        if (old->status == Status::fault) {
            return {Outcome::improved,
                    fmt::format("fixed: the baseline has a fault here ({})", old->cause)};
        }
        if (old->hashes == result.hashes && !retokenized(result)) {
            return {Outcome::identical, result.detail};
        }
        return judge_change(*old, result);
    }

  private:
    [[nodiscard]] Judgement judge_fault(const std::optional<Result>& old,
                                        const Result& result) const {
        // Without a baseline, the run carries the reasons for faults that were known when it was
        // made.
        const bool known = before_ == nullptr ? !result.reason.empty() : accepts(*before_, result);
        if (known) {
            return {Outcome::known,
                    fmt::format("{} ({})", old ? old->reason : result.reason, fault_text(result))};
        }
        const bool inherited = old && old->status == Status::fault && old->cause == result.cause;
        return {Outcome::fault,
                fault_text(result) + (inherited ? " (the baseline has it too)" : "")};
    }

    [[nodiscard]] const Fields& protocol(const Run& run, const Result& result) const {
        const auto found = run.protocols.find(scope_of(result.id));
        if (found == run.protocols.end()) {
            throw Error("{} has no protocol; the {} is damaged", result.id,
                        &run == before_ ? "baseline" : "run");
        }
        return found->second;
    }

    [[nodiscard]] bool retokenized(const Result& result) const {
        return tokenization_changed(protocol(*before_, result), protocol(after_, result));
    }

    [[nodiscard]] Judgement judge_change(const Result& old, const Result& result) const {
        if (retokenized(result)) {
            return {Outcome::regressed,
                    fmt::format(
                        "the tokenization changed, so the figures cannot be compared: {}",
                        fmt::join(differences(protocol(*before_, result), protocol(after_, result)),
                                  "; "))};
        }
        // No default, so that a new kind does not compile until it is judged.
        switch (old.kind == Kind::imported ? old.kind : result.kind) {
            case Kind::quantizer:
                return judge_quantizer(old, result);
            case Kind::format:
                return {Outcome::regressed,
                        "stored bytes now decode differently, which breaks existing files"};
            case Kind::score:
            case Kind::reference:
                return judge_model(old, result, alpha_, first_look(result));
            case Kind::perplexity:
            case Kind::imported:
                return judge_figures(old, result, alpha_);
            case Kind::tokenizer:
                return {Outcome::regressed, "the tokenization of the test strings changed"};
            case Kind::benchmark:
                return judge_answers(old, result, benchmark_alpha_);
            case Kind::speed:
                return judge_speed(result);
            case Kind::kernel:
            case Kind::search:
            case Kind::paths:
            case Kind::generation:
                return {Outcome::changed, "other bits, within the tolerance"};
        }
        throw Error("{} is of no known kind", result.id);
    }

    [[nodiscard]] size_t first_look(const Result& result) const {
        const Fields& fields = protocol(after_, result);
        return fields.contains("chunks") ? std::strtoul(fields.at("chunks").c_str(), nullptr, 10)
                                         : 0;
    }

    const Run* before_;
    const Run& after_;
    double alpha_;
    double benchmark_alpha_;
};

std::string replay_command(const Result& result, const DiffOptions& options) {
    if (result.kind == Kind::speed) {
        return fmt::format("{} --types {}", options.replay, shell_word(result.type));
    }
    std::string command = fmt::format("{} --filter {}", options.replay, shell_word(result.id));
    if (result.kind == Kind::search && result.control.trial) {
        command += fmt::format(" --seed {}", *result.control.trial);
    }
    return command;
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

/// What a reader must know to weigh the verdict.
std::vector<std::string> caveats(const Run* before, const Run& after) {
    std::vector<std::string> notes;
    for (const auto& [scope, protocol] : after.protocols) {
        std::vector<std::string> open;
        Fields old = before != nullptr && before->protocols.contains(scope)
                         ? before->protocols.at(scope)
                         : Fields();
        for (const auto& [field, text] : protocol) {
            open.insert(open.end(), text == kUnverified || old[field] == kUnverified ? 1 : 0,
                        field);
        }
        if (!open.empty()) {
            notes.push_back(fmt::format("{}: unverified, as a source does not state them: {}",
                                        scope, fmt::join(open, ", ")));
        }
    }
    std::array<double, 3> stopped{};  // cases, tokens compared, tokens in all
    for (const auto& [id, result] : after.results) {
        if (result.control.tokens_compared) {
            stopped = {stopped[0] + 1,
                       stopped[1] + static_cast<double>(*result.control.tokens_compared),
                       stopped[2] + result.figures.at("tokens")};
        }
    }
    if (stopped[0] > 0) {
        notes.push_back(fmt::format("{} cases stopped early, on the baseline's bits: {} of their "
                                    "{} tokens were compared; --strict or --full compares them all",
                                    stopped[0], stopped[1], stopped[2]));
    }
    return notes;
}

std::vector<JudgedCase> judge_all(const Run* before, const Run& after, Unselected unselected) {
    const Run none;
    const auto& old_results = (before != nullptr ? *before : none).results;
    const Judge judge(before, after);
    std::vector<JudgedCase> cases;
    for (const auto& [id, result] : after.results) {
        const auto old =
            old_results.contains(id) ? std::optional(old_results.at(id)) : std::nullopt;
        cases.push_back({judge(old, result), result, old});
    }
    for (const auto& [id, old] : old_results) {
        const bool selected = after.selection.covers(id, old.type);
        if (!after.results.contains(id) && (selected || unselected == Unselected::list)) {
            const Result gone{.id = id,
                              .type = old.type,
                              .kind = old.kind,
                              .status = selected ? Status::absent : Status::skipped,
                              .detail = selected ? "the build does not offer it"
                                                 : "the new run did not select it"};
            cases.push_back({judge(old, gone), gone, old});
        }
    }
    std::ranges::sort(cases, {},
                      [](const JudgedCase& c) -> const std::string& { return c.result.id; });
    return cases;
}

}  // namespace

std::string_view name_of(Outcome outcome) {
    constexpr std::array kNames = {"fault", "regressed", "missing", "improved", "changed",
                                   "known", "new",       "skipped", "identical"};
    return kNames.at(static_cast<size_t>(outcome));
}

Diff diff_runs(const Run* before, const Run& after, const DiffOptions& options) {
    if (before != nullptr) {
        require_comparable(*before, after);
    }
    Diff diff{.cases = judge_all(before, after, options.unselected),
              .provenance = after.provenance,
              .baseline_provenance = before != nullptr ? before->provenance : Fields(),
              .protocols = after.protocols,
              .warnings = after.warnings,
              .signature = signature_of(after)};
    std::erase_if(diff.cases, [&](const JudgedCase& c) {
        return !Selection{{scope_of(c.result.id)}, {}, options.filters}.covers(c.result.id,
                                                                               c.result.type);
    });
    // A shard may well be empty; the merged run is not.
    if (after.selection.shards == 0 && std::ranges::all_of(diff.cases, [](const JudgedCase& c) {
            return c.outcome == Outcome::skipped;
        })) {
        throw Error("nothing was measured: {}", diff.cases.empty() ? "no case matches the selection"
                                                                   : diff.cases.front().detail);
    }
    std::vector<std::string> undecided;
    for (JudgedCase& judged : diff.cases) {
        judged.replay = replay_command(judged.result, options);
        const bool strict = options.strict && judged.result.kind != Kind::speed;
        judged.fails = judged.outcome <= (strict ? Outcome::changed : Outcome::missing);
        diff.passed &= !judged.fails;
        if (judged.undecided) {
            undecided.push_back(judged.result.id);
        }
    }
    std::ranges::copy(caveats(before, after), std::back_inserter(diff.warnings));
    if (!undecided.empty()) {
        diff.warnings.push_back(fmt::format(
            "the chunks ran out before a loss beyond the margin was shown or ruled out in {}",
            first_few(undecided, 4)));
    }
    return diff;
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
