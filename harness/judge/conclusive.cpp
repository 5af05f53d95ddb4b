#include "harness/judge/conclusive.h"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "harness/judge/judge.h"
#include "harness/judge/large_loss.h"
#include "harness/record/protocols.h"

namespace quantgate {
namespace {

using Cases = std::vector<const JudgedCase*>;

/// Quants of one model stay within this of each other in ln PPL, chunk by chunk, down to about 4
/// bits. Two models do not, even where their totals happen to agree.
constexpr double kOneModel = 0.05;

/// The reference's cases come along with any other, and vouch for none.
Cases asked_for(const Run& after, const std::vector<JudgedCase>& cases) {
    Cases asked;
    for (const JudgedCase& judged : cases) {
        if (judged.result.type != kReference ||
            after.selection.covers(judged.result.id, kReference)) {
            asked.push_back(&judged);
        }
    }
    return asked;
}

std::string nothing_measured(const Run* before, const Run& after, const Cases& cases) {
    if (cases.empty()) {
        return "nothing was measured: no case matches the selection";
    }
    // ctest skips a test on these words, so they need a gate of which other groups are measured.
    Selection gate = after.selection;
    gate.group.clear();
    const bool others =
        before != nullptr && !after.selection.group.empty() &&
        std::ranges::any_of(before->results, [&](const auto& entry) {
            return entry.second.measured() && gate.covers(entry.first, entry.second.type);
        });
    return fmt::format("nothing was measured{}: {}",
                       others ? ", as this group cannot apply here" : "", cases.front()->detail);
}

/// Where most of a model's or a suite's cases of one kind have faults that nobody has accepted, the
/// side before the change is broken, and the other is "improved" only in that it runs. Faults of
/// both sides count only if most of all the cases have them.
std::string broken_baseline(const Cases& cases) {
    std::map<std::pair<CaseId, Kind>, std::pair<Cases, size_t>> groups;
    for (const JudgedCase* judged : cases) {
        if (!judged->before || !judged->before->measured() || !judged->result.measured()) {
            continue;
        }
        const bool broken =
            judged->before->status == Status::fault && judged->before->reason.empty();
        const auto count_in = [&](std::pair<Cases, size_t>& group, bool faulty) {
            group.first.insert(group.first.end(), faulty ? 1 : 0, judged);
            ++group.second;
        };
        count_in(groups[{judged->result.id.scope(), judged->result.kind}],
                 broken && judged->result.status == Status::ok);
        count_in(groups[{}], broken);
    }
    for (const auto& [group, members] : groups) {
        if (const auto& [faulty, count] = members; 2 * faulty.size() > count) {
            const Result& first = *faulty.front()->before;
            return fmt::format(
                "nothing can be compared: the side before the change fails in {} of {} cases like "
                "{} ({}: {}). "
                "Compare with a build that works, or look for faults alone with 'quantgate run'",
                faulty.size(), count, first.id, first.cause, first.detail);
        }
    }
    return "";
}

std::string nothing_judged(const Run& before, const Run& after, const Cases& asked,
                           bool one_machine) {
    // A search needs no baseline, and a type that the change adds can have none.
    if (std::ranges::any_of(asked, [&](const JudgedCase* c) {
            return c->result.measured() && c->result.kind != Kind::speed &&
                   ((c->before && c->before->measured()) || c->result.kind == Kind::search ||
                    (one_machine && !c->before));
        })) {
        return "";
    }
    if (!after.selection.group.empty() &&
        std::ranges::all_of(asked, [](const JudgedCase* c) { return c->before.has_value(); })) {
        return kPredatesGroup;
    }
    const std::string apart = why_no_overlap(before, after);
    return !apart.empty() ? apart
                          : "nothing was judged: the baseline has none of the selected cases. Name "
                            "another with "
                            "--baseline, or add these with 'quantgate run --out RUN' and "
                            "'quantgate accept RUN'";
}

bool names_one_model(const CaseId& scope, const Fields& before, const Fields& after) {
    const auto both_state = [&](const char* field) {
        return std::ranges::all_of(std::array{&before, &after}, [&](const Fields* protocol) {
            return !field_of(*protocol, field).empty() && field_of(*protocol, field) != kUnverified;
        });
    };
    return !scope.subject().starts_with("imported") || both_state("model") ||
           both_state("model_name") || both_state("reference_ppl");
}

/// The root mean square difference in ln PPL: by chunk, or else of the totals.
double distance(const Result& before, const Result& after) {
    const size_t count = std::min(before.chunks.size(), after.chunks.size());
    if (count == 0) {
        const double ratio = after.scores().ppl.value_or(NAN) / before.scores().ppl.value_or(NAN);
        return std::abs(std::log(ratio));
    }
    double squares = 0;
    for (size_t i = 0; i < count; ++i) {
        squares += std::pow(after.chunks[i].nll - before.chunks[i].nll, 2);
    }
    return std::sqrt(squares / static_cast<double>(count));
}

}  // namespace

std::string unknown_model(const Evidence& evidence, const Run& before, const Run& after) {
    for (const JudgedCase& judged : evidence.cases) {
        const CaseId scope = judged.result.id.scope();
        if (judged.result.kind == Kind::imported && judged.result.status == Status::ok &&
            judged.before && judged.before->status == Status::ok &&
            !names_one_model(scope, before.protocols.at(scope), after.protocols.at(scope)) &&
            distance(*judged.before, judged.result) > kOneModel) {
            return fmt::format(
                "{} may be of two models: the sources do not name theirs, and the perplexities lie "
                "too far "
                "apart to show that it is one. If it is, import both with --name MODEL/",
                judged.result.id);
        }
    }
    return "";
}

std::string lost_verdict(const Evidence& evidence, const Run& after) {
    const auto extended = [&](const JudgedCase& c) {
        return c.undecided && after.verdict.unrecorded.contains(c.result.id) &&
               c.result.chunks.size() > c.before->chunks.size();
    };
    const auto found = std::ranges::find_if(evidence.cases, extended);
    return found == evidence.cases.end()
               ? ""
               : fmt::format("{} took {} chunks to be decided, and the run before has only {}. "
                             "This run does not hold its "
                             "verdict, so diff it with the baseline that it was checked against",
                             found->result.id, found->result.chunks.size(),
                             found->before->chunks.size());
}

void add_grounds(const Run* before, const Run& after, const DiffOptions& options,
                 Evidence& evidence) {
    if (after.selection.shards > 1) {
        evidence.grounds = Grounds::shard;
        return;
    }
    if (after.selection.scopes.empty() && after.results.empty() &&
        after.verdict.decision == Decision::pass && before == nullptr) {
        evidence.grounds = Grounds::no_code;
        return;
    }
    const Cases asked = asked_for(after, evidence.cases);
    if (std::ranges::none_of(asked, [](const JudgedCase* c) { return c->result.measured(); })) {
        evidence.why_no_grounds = nothing_measured(before, after, asked);
        return;
    }
    evidence.grounds = Grounds::cases;
    const auto block = [&](const std::string& why) {
        evidence.unchecked.insert(evidence.unchecked.end(), why.empty() ? 0 : 1,
                                  {kWholeRun, {why}});
    };
    if (options.max_kld && std::ranges::none_of(evidence.cases, [](const JudgedCase& c) {
            return c.result.scores().kld_mean.has_value();
        })) {
        block("--max-kld has nothing to judge, as no case has a KLD; give a reference");
    }
    if (before != nullptr) {
        block(nothing_judged(*before, after, asked, options.one_machine));
        block(broken_baseline(asked));
        block(unknown_model(evidence, *before, after));
        std::ranges::move(losses_not_ruled_out(evidence.cases),
                          std::back_inserter(evidence.unchecked));
    }
}

}  // namespace quantgate
