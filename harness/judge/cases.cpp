#include "harness/judge/cases.h"

#include <algorithm>

#include <fmt/ranges.h>

#include "base/error.h"
#include "base/sha256.h"
#include "base/table.h"
#include "base/text.h"
#include "harness/judge/judge.h"
#include "harness/judge/pooling.h"
#include "harness/record/faults.h"
#include "harness/record/protocols.h"

namespace quantgate {
namespace {

/// A case's share of the false alarm rate. It follows from the whole suite, not from the selection,
/// so that one case alone is judged as it is among all.
double alpha_of(const Run& run, bool benchmarks) {
    const auto stated = [&](const char* field) {
        return parse_number(field_of(run.provenance, field));
    };
    const auto present =
        static_cast<double>(std::ranges::count_if(run.results, [&](const auto& entry) {
            const Result& result = entry.second;
            return benchmarks ? !result.answers.empty()
                              : !result.chunks.empty() || result.kind == Kind::imported;
        }));
    // An import has no suite.
    const double cases =
        stated(benchmarks ? "benchmarks_in_suite" : "scored_in_suite").value_or(present);
    return kFalseAlarmRate / std::max(1.0, cases);
}

Judgement not_compared(Outcome outcome, const std::string& detail, const Why& unchecked) {
    return {.outcome = outcome, .detail = detail, .unchecked = unchecked};
}

/// ": plain, special", where there are several to tell apart.
std::string unlike_hashes(const Result& old, const Result& result) {
    std::vector<std::string> names;
    for (const auto& [name, hash] : result.hashes) {
        names.insert(names.end(), hash != field_of(old.hashes, name) ? 1 : 0, name);
    }
    return result.hashes.size() > 1 ? fmt::format(": {}", fmt::join(names, ", ")) : "";
}

class Judge {
  public:
    Judge(const Run* before, const Run& after, const DiffOptions& options)
        : before_(before),
          after_(after),
          strict_(options.strict),
          as_measured_(options.as_measured),
          same_kernels_(before != nullptr && (options.one_machine || same_kernels(*before, after))),
          alpha_(alpha_of(after, false)),
          benchmark_alpha_(alpha_of(after, true)) {}

    [[nodiscard]] JudgedCase operator()(const std::optional<Result>& old,
                                        const Result& result) const {
        return {judge(old, result), result, old};
    }

    /// Once the models are pooled.
    void finish(JudgedCase& judged) const {
        judge_roundings(judged, alpha_ / 4);
        Judgement& judgement = judged;
        const Result& result = judged.result;
        const std::optional<Result>& old = judged.before;
        if (judgement.change.of_kld() && old->kind != Kind::imported &&
            result.kind != Kind::imported) {
            judgement.detail += tensor_changes(*old, result);
        }
        if (judgement.undecided && old) {
            judgement.unchecked = {"undecided", lack_of_chunks(*old, result)};
        }
        if (result.kind == Kind::survey && result.status == Status::ok && !result.detail.empty()) {
            judgement.unchecked = {"no sweep", result.detail};
        }
        if (result.as<SweepCounts>().calls_left_out) {
            judgement.unchecked = {"cut short",
                                   "an emulated device gets its costliest calls only with --full"};
        }
        if (result.as<SweepCounts>().overflows) {
            judgement.unchecked = {"overflow",
                                   "the device sums large activations in half precision"};
        }
        // The run may have seen more of its baseline than is at hand now.
        const auto stored = after_.verdict.failures.find(result.id);
        if (stored != after_.verdict.failures.end() && is_loss(stored->second.outcome) &&
            !is_loss(judgement.outcome) &&
            (before_ == nullptr || as_measured_ || judgement.undecided ||
             stored->second.against == digest_of(old))) {
            judgement = {stored->second.outcome,
                         "as judged when it was measured: " + stored->second.detail};
        }
    }

  private:
    [[nodiscard]] Judgement judge(const std::optional<Result>& old, const Result& result) const {
        if (result.status == Status::fault) {
            return judge_fault(old, result);
        }
        if (!result.measured()) {
            return has_lost(old, result)
                       ? Judgement{Outcome::missing, result.detail}
                       : not_compared(Outcome::skipped, result.detail, {"skipped", result.detail});
        }
        if (result.kind == Kind::speed) {
            return judge_speed(result);
        }
        require_whole(after_, result);
        if (!old || !old->measured()) {
            const bool needs_one = before_ != nullptr && result.kind != Kind::search;
            return not_compared(
                Outcome::fresh, result.detail + result.mix.text(),
                needs_one ? Why{"new", "the baseline has no result to compare it with"} : Why());
        }
        const double left_out = result.as<SweepCounts>().calls_left_out.value_or(0) -
                                old->as<SweepCounts>().calls_left_out.value_or(0);
        if (old->status == Status::fault && left_out > 0) {
            return {Outcome::changed, "the baseline's fault may be in a call that was left out"};
        }
        if (old->status == Status::fault) {
            return not_compared(
                Outcome::improved,
                fmt::format("fixed: the baseline has a fault here ({})", old->cause),
                {"fixed", "the baseline has a fault here, and so no figures to compare"});
        }
        require_whole(*before_, *old);
        if (field_of(old->hashes, "inputs") != field_of(result.hashes, "inputs")) {
            return not_compared(Outcome::fresh, "",
                                {"new", "the baseline's result is of other inputs"});
        }
        if (const double calls = result.as<SweepCounts>().calls.value_or(0),
            had = old->as<SweepCounts>().calls.value_or(0);
            calls + std::max(0.0, left_out) < had) {
            const bool of_steps = result.kind == Kind::session;
            const std::string detail =
                of_steps
                    ? fmt::format("the build takes {} of the steps, and took {}", calls, had)
                    : fmt::format("the device supports {} of the sweep's calls, and supported {}",
                                  calls, had);
            return same_kernels_ || of_steps
                       ? Judgement{Outcome::missing, detail}
                       : not_compared(Outcome::changed, detail, {"cut short", detail});
        }
        if (const double calls = result.as<SweepCounts>().overflows.value_or(0),
            had = old->as<SweepCounts>().overflows.value_or(0);
            calls > had && same_kernels_) {
            return {Outcome::regressed,
                    fmt::format("{} of the sweep's calls overflow, and {} did", calls, had)};
        }
        if (old->hashes == result.hashes && !retokenized(result)) {
            return {Outcome::identical, result.detail};
        }
        return judge_change(*old, result);
    }

    /// Which kernels a build has depends on its CPU, and a benchmark on a file that may be absent.
    /// Whatever else was measured once must be measured again.
    [[nodiscard]] bool has_lost(const std::optional<Result>& old, const Result& result) const {
        if (result.cause == kOtherApi) {
            return false;  // it blocks instead
        }
        if (!old || result.status == Status::absent) {
            return old && old->measured();
        }
        const bool excusable =
            result.kind == Kind::benchmark || (result.kind == Kind::kernel && !same_kernels_);
        return old->status == Status::ok && result.kind != Kind::speed && (strict_ || !excusable);
    }

    [[nodiscard]] Judgement judge_fault(const std::optional<Result>& old,
                                        const Result& result) const {
        const std::string text = fmt::format("{}: {}", result.cause, result.detail);
        const auto [reason, beyond] = standing_of(old ? &*old : nullptr, result, same_kernels_);
        if (!reason.empty()) {
            return not_compared(Outcome::known, fmt::format("{} ({})", reason, text),
                                {"known fault", reason});
        }
        if (beyond &&
            (beyond->call != result.control.trial.value_or(0) || beyond->cause != result.cause)) {
            return {Outcome::fault,
                    fmt::format("{} in call {}, which the baseline's fault does not cover{}{}",
                                beyond->cause, beyond->call, beyond->detail.empty() ? "" : ": ",
                                beyond->detail)};
        }
        return {Outcome::fault, text};
    }

    [[nodiscard]] const Fields& protocol(const Run& run, const Result& result) const {
        const auto found = run.protocols.find(result.id.scope());
        if (found == run.protocols.end()) {
            throw Error("{} has no protocol; the {} is damaged", result.id,
                        &run == before_ ? "baseline" : "run");
        }
        return found->second;
    }

    [[nodiscard]] size_t stated_count(const Run& run, const Result& result,
                                      const std::string& field) const {
        return std::strtoul(field_of(protocol(run, result), field).c_str(), nullptr, 10);
    }

    /// Equal hashes would otherwise vouch for a result that has lost its evidence.
    void require_whole(const Run& run, const Result& result) const {
        const bool scored = result.kind == Kind::score || result.kind == Kind::reference ||
                            result.kind == Kind::perplexity;
        if ((scored && result.chunks.size() < stated_count(run, result, "chunks")) ||
            (result.kind == Kind::benchmark &&
             result.answers.size() < stated_count(run, result, result.id.part()))) {
            throw Error("{} has lost chunks or answers; the {} is damaged", result.id,
                        &run == before_ ? "baseline" : "run");
        }
    }

    [[nodiscard]] bool retokenized(const Result& result) const {
        return tokenization_changed(protocol(*before_, result), protocol(after_, result));
    }

    [[nodiscard]] static std::string lack_of_chunks(const Result& old, const Result& result) {
        return fmt::format(
            "a loss beyond the margin is neither shown nor ruled out; {}",
            lacks_chunks(old, result)
                ? "the baseline has too few chunks, so make it anew with 'quantgate run --out'"
                : "more text could decide it");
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
                        result.id.name() == "validation"
                            ? "ggml_validate_row_data now accepts or rejects other rows"
                            : "stored bytes now decode differently, which breaks existing files"};
            case Kind::score:
            case Kind::reference:
                return with_size(
                    old, result,
                    judge_model(old, result, alpha_, stated_count(after_, result, "chunks")));
            case Kind::perplexity:
            case Kind::imported:
                return with_size(old, result, judge_figures(old, result, alpha_));
            case Kind::tokenizer:
                return {Outcome::regressed, "the tokenization of the test strings changed" +
                                                unlike_hashes(old, result)};
            case Kind::paths:
                return judge_paths(old, result);
            case Kind::benchmark:
                return judge_answers(old, result, benchmark_alpha_);
            case Kind::likeness:
                return judge_likeness(old, result, alpha_);
            case Kind::speed:
                return judge_speed(result);
            case Kind::survey:
                return {Outcome::changed, "other operations take quantized data"};
            case Kind::file:
                return judge_file(old, result);
            case Kind::graph:
                return judge_graph(old, result);
            case Kind::uses:
                return judge_uses(old, result);
            case Kind::tool:
                return judge_tool(old, result);
            case Kind::session:
            case Kind::kernel:
            case Kind::search:
            case Kind::generation:
            case Kind::tiny_model:
                return {Outcome::changed, "other bits, within the tolerance"};
        }
        throw Error("{} is of no known kind", result.id);
    }

    const Run* before_;
    const Run& after_;
    bool strict_;
    bool as_measured_;
    bool same_kernels_;
    double alpha_;
    double benchmark_alpha_;
};

}  // namespace

std::string digest_of(const std::optional<Result>& old) {
    return old ? sha256(fmt::format("{} {} {}", static_cast<int>(old->status), old->cause,
                                    old->hashes))
                     .substr(0, 12)
               : "none";
}

std::vector<JudgedCase> judge_cases(const Run* before, const Run& after,
                                    const DiffOptions& options) {
    const Run none;
    const auto& old_results = (before != nullptr ? *before : none).results;
    const Judge judge(before, after, options);
    std::vector<JudgedCase> cases;
    for (const auto& [id, result] : after.results) {
        cases.push_back(judge(
            old_results.contains(id) ? std::optional(old_results.at(id)) : std::nullopt, result));
    }
    const auto gone = [](const CaseId& id, const Result& old, Status status, const char* why) {
        return Result{
            .id = id, .type = old.type, .kind = old.kind, .status = status, .detail = why};
    };
    std::vector<JudgedCase> excused;
    const auto excuse = [&](const Result& old, const char* why) {
        excused.push_back({not_compared(Outcome::skipped, why, {"skipped", why}),
                           gone(old.id, old, Status::skipped, why), old});
    };
    for (const auto& [id, old] : old_results) {
        if (after.results.contains(id)) {
            continue;
        }
        if (!after.selection.covers(id, old.type)) {
            if (options.unselected == Unselected::list) {
                excuse(old, "the new run did not select it");
            }
        } else if (options.existing_types && !options.existing_types->contains(lower(old.type))) {
            excuse(old, "this commit has no such type");
        } else if ((old.kind == Kind::kernel || old.kind == Kind::file ||
                    old.kind == Kind::tiny_model || old.kind == Kind::graph ||
                    old.kind == Kind::session || old.kind == Kind::uses ||
                    old.kind == Kind::tool) &&
                   options.types_across_versions.contains(lower(old.type))) {
            excuse(old, "this version's headers lack it");
        } else if (id.family() == Family::models && !after.protocols.contains(id.scope()) &&
                   options.types_across_versions.contains(lower(old.type))) {
            excuse(old, "this version predates the model's architecture");
        } else {
            cases.push_back(
                judge(old, gone(id, old, Status::absent, "the build does not offer it")));
        }
    }
    for (const auto& [id, failure] : after.verdict.failures) {
        if (!after.results.contains(id) && !old_results.contains(id) &&
            (before == nullptr || options.as_measured || failure.against == digest_of({}))) {
            cases.push_back(judge({}, gone(id, {}, Status::absent, "the run has no result of it")));
        }
    }
    pool_models(cases);
    std::ranges::for_each(cases, [&](JudgedCase& judged) { judge.finish(judged); });
    std::ranges::move(excused, std::back_inserter(cases));
    std::ranges::sort(cases, {}, [](const JudgedCase& c) -> const CaseId& { return c.result.id; });
    return cases;
}

}  // namespace quantgate
