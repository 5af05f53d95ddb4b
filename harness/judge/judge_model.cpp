#include <algorithm>
#include <cmath>
#include <numeric>

#include <boost/math/distributions/students_t.hpp>

#include "base/error.h"
#include "base/text.h"
#include "harness/judge/judge.h"
#include "harness/judge/paired.h"
#include "harness/judge/rounding.h"

namespace quantgate {
namespace {

/// A t-test cannot see damage that sits in one chunk, however large, so there are plain limits too.
/// No token may be this many times as bad as the baseline's worst, and the tail margin besides.
constexpr double kTailFactor = 4;
/// The unquantized model's NLL may not move by 100 margins in any chunk.
constexpr double kGrossNllMargins = 100;

/// The chunks that both results have, and the margins that apply.
class Pair {
  public:
    Pair(const Result& before, const Result& after)
        : before_(before),
          after_(after),
          count_(std::min(before.chunks.size(), after.chunks.size())) {}

    [[nodiscard]] size_t count() const { return count_; }
    [[nodiscard]] std::vector<double> before(double ChunkRecord::*field) const {
        return before_.per_chunk(field, count_);
    }
    [[nodiscard]] std::vector<double> after(double ChunkRecord::*field) const {
        return after_.per_chunk(field, count_);
    }

    [[nodiscard]] double margin(Margin which) const { return after_.margin(which); }

  private:
    const Result& before_;
    const Result& after_;
    size_t count_;
};

void regress(Judgement& judgement, const std::string& why) {
    judgement.outcome = Outcome::regressed;
    judgement.undecided = false;
    judgement.detail += why.empty() ? "" : "; " + why;
}

/// `noise` is the standard deviation that a new rounding of the weights gives to mean KLD, as a
/// fraction of it.
Judgement judge_kld(const Pair& pair, double alpha, double noise) {
    const auto before = pair.before(&ChunkRecord::kld);
    const double level = mean(before);
    const Change change = within(
        widened(paired_growth(before, pair.after(&ChunkRecord::kld), alpha), noise * level, alpha),
        -level, INFINITY);
    const double floor = pair.margin(Margin::kld_floor);
    const double margin = std::max(level * pair.margin(Margin::kld), floor);
    const LossChange loss{change, level, margin};
    Judgement judgement{Outcome::changed,
                        loss.sentence(fmt::format("{} chunks", pair.count())),
                        {pair.count(), loss}};
    if (change.low > 0 && change.estimate > margin) {
        regress(judgement, "");
    } else if (change.estimate > std::max({level, margin, pair.margin(Margin::gross)})) {
        regress(judgement, "it has more than doubled");
    } else if (change.high < 0 && -change.estimate > margin) {
        judgement.outcome = Outcome::improved;
    } else {
        judgement.undecided = change.high > margin;
        judgement.worst_loss = worst_rise(change, static_cast<double>(pair.count()), level, floor);
    }
    return judgement;
}

void judge_tail(const Pair& pair, Judgement& judgement) {
    const double old_worst = std::ranges::max(pair.before(&ChunkRecord::kld_max));
    const auto worst = pair.after(&ChunkRecord::kld_max);
    const auto top = std::ranges::max_element(worst);
    if (*top > kTailFactor * old_worst + pair.margin(Margin::tail)) {
        regress(judgement,
                fmt::format("a token in chunk {} has KLD {:.3g}, against at most {:.3g} before",
                            top - worst.begin(), *top, old_worst));
    }
}

void judge_same_top(const Pair& pair, double alpha, double noise, Judgement& judgement) {
    const auto before = pair.before(&ChunkRecord::same_top);
    // Tokens lose their top in proportion to the root of KLD.
    const Change change =
        widened(paired_difference(before, pair.after(&ChunkRecord::same_top), alpha),
                noise / 2 * (1 - mean(before)), alpha);
    judgement.change.same_top = within(change, -mean(before), 1 - mean(before));
    if (change.high < 0 && -change.estimate > pair.margin(Margin::same_top)) {
        regress(judgement, fmt::format("same-top fell by {:.2f} points", -100 * change.estimate));
    }
}

/// The same weights must give the same figures. A better perplexity is no good news: a leak
/// through the causal mask gives one.
void judge_own_perplexity(const Pair& pair, double alpha, Judgement& judgement) {
    const auto before = pair.before(&ChunkRecord::nll);
    const auto after = pair.after(&ChunkRecord::nll);
    const Change change = paired_difference(before, after, alpha);
    judgement.change.own_nll = change;
    const double margin = pair.margin(Margin::nll);
    const bool steady = std::ranges::equal(before, after, [&](double a, double b) {
        return std::abs(a - b) <= kGrossNllMargins * margin;
    });
    if (!steady || ((change.low > 0 || change.high < 0) && std::abs(change.estimate) > margin)) {
        regress(
            judgement,
            fmt::format("the unquantized model's own ln PPL moved by {:+.4f} ({:+.4f} to {:+.4f})",
                        change.estimate, change.low, change.high));
    }
}

}  // namespace

std::string tensor_changes(const Result& before, const Result& after) {
    std::vector<std::string> retyped;
    std::vector<std::string> rewritten;
    auto all = before.tensors;
    all.insert(after.tensors.begin(), after.tensors.end());
    for (const auto& [name, unused] : all) {
        const auto in = [&name = name](const Result& result) {
            return result.tensors.contains(name) ? result.tensors.at(name)
                                                 : TensorRecord{"none", ""};
        };
        if (in(before).type != in(after).type) {
            retyped.push_back(fmt::format("{} ({} to {})", name, in(before).type, in(after).type));
        } else if (in(before) != in(after)) {
            rewritten.push_back(name);
        }
    }
    const auto list = [](const char* label, const std::vector<std::string>& names) {
        return names.empty() ? "" : fmt::format("; {}: {}", label, first_few(names, 4));
    };
    const std::string text = list("type changed", retyped) + list("bytes changed", rewritten);
    return text.empty() && !all.empty() ? "; identical tensors" : text;
}

Judgement with_size(const Result& before, const Result& after, Judgement judgement) {
    const double old_bits = before.scores().bits_per_weight.value_or(NAN);
    const double bits = after.scores().bits_per_weight.value_or(NAN);
    // Two logs of unlike presets are compared on purpose.
    const bool meant = before.type != after.type &&
                       (before.kind == Kind::imported || after.kind == Kind::imported);
    if (bits > old_bits * (1 + after.margin(Margin::size)) && !meant) {
        judgement.detail =
            fmt::format("the size grew by {:.1f}%, from {:.2f} to {:.2f} bits a weight; {}",
                        100 * (bits / old_bits - 1), old_bits, bits, judgement.detail);
        judgement.change.size = bits / old_bits - 1;
        regress(judgement, "");
    }
    return judgement;
}

double reach_of(double error, double chunks, double confidence) {
    return error *
           quantile(boost::math::students_t(chunks > 1 ? chunks - 1 : HUGE_VAL), confidence);
}

double worst_rise(const Change& change, double chunks, double level, double floor) {
    const double rise = change.estimate + reach_of(change.error, chunks);
    return rise > 10 * floor ? rise / std::max(level, floor) : 0;
}

bool lacks_chunks(const Result& before, const Result& after) {
    return before.kind != Kind::imported &&
           std::ssize(before.chunks) <
               std::max<int64_t>(std::ssize(after.chunks), after.control.chunk_budget.value_or(0));
}

Judgement judge_model(const Result& before, const Result& after, double alpha, size_t first_round) {
    const Pair pair(before, after);
    if (pair.count() < std::max<size_t>(first_round, 1)) {
        throw Error("{} lacks per-chunk data; the run or the baseline is damaged", after.id);
    }
    // The round that uses the whole budget spends half of the case's chance. Before it, chunks
    // double from round to round, and round k spends 1/((k+1)(k+2)) of the other half, which is
    // valid however many rounds there are. Each round makes up to four one-sided tests.
    const auto count = static_cast<double>(pair.count());
    const bool last =
        after.control.chunk_budget && count >= static_cast<double>(*after.control.chunk_budget);
    const double round =
        std::ceil(std::log2(count / static_cast<double>(std::max<size_t>(first_round, 1))));
    const double round_alpha = alpha / 2 / (last ? 1 : (round + 1) * (round + 2));
    // Where weights moved, the pooled test takes the share of the other two.
    const std::optional<Requantization> moved = requantization(before, after);
    const double test_alpha = round_alpha / (after.kind == Kind::reference || moved ? 4 : 2);
    const double noise =
        moved ? pair.margin(Margin::rounding_noise) * std::sqrt(moved->redrawn) : 0;

    Judgement judgement = judge_kld(pair, test_alpha, noise);
    if (moved) {
        judgement.change.rounding_noise = noise * *judgement.change.loss->kld_before;
    }
    if (moved && moved->error) {
        judgement.change.tensor_error = *moved->error;
        if (*moved->error > pair.margin(Margin::tensor_error)) {
            regress(judgement,
                    fmt::format("its tensors' error rose by {:.2f}%", 100 * *moved->error));
        }
    }
    judge_tail(pair, judgement);
    judge_same_top(pair, test_alpha, noise, judgement);
    if (after.kind == Kind::reference) {
        judge_own_perplexity(pair, test_alpha, judgement);
    }
    if (pair.count() < 2 && judgement.outcome != Outcome::regressed) {
        judgement.outcome = Outcome::changed;
        judgement.undecided = true;
        judgement.worst_loss = INFINITY;
    }
    return judgement;
}

}  // namespace quantgate
