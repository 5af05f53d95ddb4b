#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/text.h"
#include "harness/judge/judge.h"

namespace quantgate {
namespace {

/// Flash attention keeps K and V, and on the CPU its sums, in half precision.
constexpr double kFlashMargins = 10;

/// A quantized cache rounds anew wherever a key moves at all.
constexpr double kQuantizedMargins = 30;

/// How far one text's logits moved, as a fraction of their spread.
double movement(const Result& before, const Result& after, Metrics LogitSums::*sums,
                const std::string& text) {
    const auto& old = before.as<LogitSums>();
    const auto& now = after.as<LogitSums>();
    double squares = 0;
    for (int i = 0; i < kSumsOfAText; ++i) {
        const std::string name = text + std::to_string(i);
        if (!(old.*sums).contains(name) || !(now.*sums).contains(name)) {
            throw Error("{} has lost its sums; the run or the baseline is damaged", after.id);
        }
        squares += std::pow((now.*sums).at(name) - (old.*sums).at(name), 2);
    }
    return std::sqrt(squares / kSumsOfAText) / old.spread.at(text);
}

/// That of the median text. Rounding may send a token of one text to another expert, while a
/// mistake moves them all.
double movement(const Result& before, const Result& after, Metrics LogitSums::*sums) {
    std::vector<double> moves;
    for (const auto& [text, spread] : before.as<LogitSums>().spread) {
        moves.push_back(movement(before, after, sums, text));
    }
    if (moves.empty()) {
        throw Error("{} has lost its sums; the run or the baseline is damaged", after.id);
    }
    std::ranges::sort(moves);
    return moves[moves.size() / 2];
}

}  // namespace

Judgement judge_uses(const Result& before, const Result& after) {
    std::vector<std::string> losses;
    for (const auto& [use, old] : before.contents) {
        const std::string now = field_of(after.contents, use);
        const LogitSums& sums = before.as<LogitSums>();
        if (old.starts_with(kFails)) {
            continue;
        }
        if (now != old) {
            losses.push_back(fmt::format("'{}' {}", use,
                                         now.empty() ? "was not tried"
                                         : now.starts_with(kFails)
                                             ? now
                                             : fmt::format("gives {}, and gave {}", now, old)));
        } else if (sums.spread.contains(use)) {
            const bool rough = sums.flash.contains(use + "0");
            const double move =
                movement(before, after, rough ? &LogitSums::flash : &LogitSums::exact, use);
            if (!(move <= after.margin(Margin::logits) * (rough ? kQuantizedMargins : 1))) {
                losses.push_back(fmt::format(
                    "'{}' moves the {} by {:.1f}% of their spread", use,
                    after.id.family() == Family::graphs ? "logits" : "values", 100 * move));
            }
        }
    }
    return losses.empty()
               ? Judgement{Outcome::changed, "all that worked gives the same, but for rounding"}
               : Judgement{Outcome::regressed,
                           fmt::format("in {}, {}", after.id.subject(), first_few(losses, 2))};
}

Judgement judge_graph(const Result& before, const Result& after) {
    const double margin = after.margin(Margin::logits);
    const double exact = movement(before, after, &LogitSums::exact);
    const double flash = movement(before, after, &LogitSums::flash);
    if (exact <= margin && flash <= kFlashMargins * margin) {
        return {Outcome::changed, "other bits, as rounding explains"};
    }
    const bool same_tensors =
        field_of(before.hashes, "tensors") == field_of(after.hashes, "tensors");
    return {
        Outcome::regressed,
        fmt::format("{} computes something else{}: its logits moved by {:.1f}% of their spread{}",
                    after.id.subject(), exact > margin ? "" : " under flash attention",
                    100 * (exact > margin ? exact : flash),
                    same_tensors ? "" : ", and it loads other tensors")};
}

}  // namespace quantgate
