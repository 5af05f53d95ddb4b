#include "harness/judge/conclusive.h"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "harness/judge/judge.h"
#include "harness/judge/pooling.h"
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
/// side before the change is broken, and the other is "improved" only in that it runs.
std::string broken_baseline(const Cases& cases) {
    std::map<std::pair<std::string, Kind>, std::pair<Cases, size_t>> groups;
    for (const JudgedCase* judged : cases) {
        if (judged->before && judged->before->measured() && judged->result.measured()) {
            auto& [faulty, count] = groups[{scope_of(judged->result.id), judged->result.kind}];
            faulty.insert(
                faulty.end(),
                judged->before->status == Status::fault && judged->before->reason.empty() ? 1 : 0,
                judged);
            ++count;
        }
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

bool names_one_model(const std::string& scope, const Fields& before, const Fields& after) {
    const auto both_state = [&](const char* field) {
        return std::ranges::all_of(std::array{&before, &after}, [&](const Fields* protocol) {
            return !field_of(*protocol, field).empty() && field_of(*protocol, field) != kUnverified;
        });
    };
    return !scope.starts_with("models/imported") || both_state("model") ||
           both_state("model_name") || both_state("reference_ppl");
}

/// The root mean square difference in ln PPL: by chunk, or else of the totals.
double distance(const Result& before, const Result& after) {
    const size_t count = std::min(before.chunks.size(), after.chunks.size());
    if (count == 0) {
        const double ratio =
            value_or(after.figures, "ppl", NAN) / value_or(before.figures, "ppl", NAN);
        return std::abs(std::log(ratio));
    }
    double squares = 0;
    for (size_t i = 0; i < count; ++i) {
        squares += std::pow(after.chunks[i].nll - before.chunks[i].nll, 2);
    }
    return std::sqrt(squares / static_cast<double>(count));
}

}  // namespace

std::string unknown_model(const Diff& diff, const Run& before, const Run& after) {
    for (const JudgedCase& judged : diff.cases) {
        const std::string scope = scope_of(judged.result.id);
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

std::string lost_verdict(const Diff& diff, const Run& after) {
    const auto extended = [](const JudgedCase& c) {
        return c.undecided && c.result.chunks.size() > c.before->chunks.size();
    };
    const auto found = std::ranges::find_if(diff.cases, extended);
    return !after.verdict.word.empty() || found == diff.cases.end()
               ? ""
               : fmt::format("{} took {} chunks to be decided, and the run before has only {}. "
                             "This run does not hold its "
                             "verdict, so diff it with the baseline that it was checked against",
                             found->result.id, found->result.chunks.size(),
                             found->before->chunks.size());
}

std::string why_inconclusive(const Diff& diff, const Run* before, const Run& after) {
    if (after.selection.shards > 1) {
        return "";  // a shard may well be empty; the merged run is not
    }
    const Cases asked = asked_for(after, diff.cases);
    if (std::ranges::none_of(asked, [](const JudgedCase* c) { return c->result.measured(); })) {
        return nothing_measured(before, after, asked);
    }
    if (before == nullptr) {
        return "";
    }
    // A search needs no baseline.
    if (std::ranges::none_of(asked, [](const JudgedCase* c) {
            return c->result.measured() && c->result.kind != Kind::speed &&
                   ((c->before && c->before->measured()) || c->result.kind == Kind::search);
        })) {
        if (!after.selection.group.empty() &&
            std::ranges::all_of(asked, [](const JudgedCase* c) { return c->before.has_value(); })) {
            return kPredatesGroup;
        }
        return "nothing was judged: the baseline has none of the selected cases. Name another with "
               "--baseline, or "
               "add these with 'quantgate run --out RUN' and 'quantgate accept RUN'";
    }
    for (const std::string& why :
         {broken_baseline(asked), unknown_model(diff, *before, after), doubtful_loss(diff.cases)}) {
        if (!why.empty()) {
            return why;
        }
    }
    return "";
}

}  // namespace quantgate
