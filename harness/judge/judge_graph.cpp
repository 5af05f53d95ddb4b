#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "harness/judge/judge.h"

namespace quantgate {
namespace {

/// Flash attention keeps K and V, and on the CPU its sums, in half precision.
constexpr double kFlashMargins = 10;

/// How far the median text's logits moved, as a fraction of their spread. Rounding may send a token
/// of one text to another expert, while a mistake moves them all.
double movement(const Result& before, const Result& after, Metrics LogitSums::*sums) {
    const auto& old = before.as<LogitSums>();
    const auto& now = after.as<LogitSums>();
    std::vector<double> moves;
    for (const auto& [text, spread] : old.spread) {
        double squares = 0;
        double count = 0;
        for (const auto& [name, sum] : now.*sums) {
            if (name.starts_with(text)) {
                squares +=
                    (old.*sums).contains(name) ? std::pow(sum - (old.*sums).at(name), 2) : NAN;
                ++count;
            }
        }
        moves.push_back(std::sqrt(squares / count) / spread);
    }
    if (moves.empty() || std::ranges::any_of(moves, [](double move) { return std::isnan(move); })) {
        throw Error("{} has lost its sums; the run or the baseline is damaged", after.id);
    }
    std::ranges::sort(moves);
    return moves[moves.size() / 2];
}

}  // namespace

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
