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

/// `luck` is the standard deviation that a new rounding of the weights gives to mean KLD, as a
/// fraction of it.
Judgement judge_kld(const Pair& pair, double alpha, double luck) {
    const auto before = pair.before(&ChunkRecord::kld);
    const double level = mean(before);
    const Change change = within(
        widened(paired_growth(before, pair.after(&ChunkRecord::kld), alpha), luck * level, alpha),
        -level, INFINITY);
    const double floor = pair.margin(Margin::kld_floor);
    const double margin = std::max(level * pair.margin(Margin::kld), floor);
    const auto show = [&](double nats) { return change_text(nats, level, floor); };
    Judgement judgement{
        Outcome::changed,
        fmt::format("mean KLD {} ({} to {}, margin {}, {} chunks)", show(change.estimate),
                    show(change.low), show(change.high), show(margin).substr(1), pair.count()),
        {{"chunks", static_cast<double>(pair.count())},
         {"kld_before", level},
         {"kld_margin", margin}}};
    record(judgement.change, "kld_change", change);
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

void judge_same_top(const Pair& pair, double alpha, double luck, Judgement& judgement) {
    const auto before = pair.before(&ChunkRecord::same_top);
    // Tokens lose their top in proportion to the root of KLD.
    const Change change =
        widened(paired_difference(before, pair.after(&ChunkRecord::same_top), alpha),
                luck / 2 * (1 - mean(before)), alpha);
    record(judgement.change, "same_top_change", within(change, -mean(before), 1 - mean(before)));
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
    record(judgement.change, "nll_change", change);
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

}  // namespace

Judgement with_size(const Result& before, const Result& after, Judgement judgement) {
    const double old_bits = value_or(before.figures, "bits_per_weight", NAN);
    const double bits = value_or(after.figures, "bits_per_weight", NAN);
    // Two logs of unlike presets are compared on purpose.
    const bool meant = before.type != after.type &&
                       (before.kind == Kind::imported || after.kind == Kind::imported);
    if (bits > old_bits * (1 + after.margin(Margin::size)) && !meant) {
        judgement.detail =
            fmt::format("the size grew by {:.1f}%, from {:.2f} to {:.2f} bits a weight; {}",
                        100 * (bits / old_bits - 1), old_bits, bits, judgement.detail);
        judgement.change["size_change"] = bits / old_bits - 1;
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
               std::max(std::ssize(after.chunks), after.control.chunk_budget.value_or(0));
}

std::string change_text(double nats, double level, double floor) {
    return level > floor ? fmt::format("{:+.2f}%", 100 * nats / level)
                         : fmt::format("{:+.2g}", nats);
}

std::string ppl_change_text(double nats) {
    return fmt::format("{:+.2f}%", 100 * std::expm1(nats));
}

void record(Metrics& metrics, const std::string& name, const Change& change) {
    metrics.insert({{name, change.estimate},
                    {name + "_error", change.error},
                    {name + "_low", change.low},
                    {name + "_high", change.high},
                    {name + "_detectable", change.detectable}});
}

Judgement judge_model(const Result& before, const Result& after, double alpha, size_t first_look) {
    const Pair pair(before, after);
    if (pair.count() < std::max<size_t>(first_look, 1)) {
        throw Error("{} lacks per-chunk data; the run or the baseline is damaged", after.id);
    }
    // The look that uses the whole budget spends half of the case's chance. Before it, chunks
    // double from look to look, and look k spends 1/((k+1)(k+2)) of the other half, which is valid
    // however many looks there are. Each look makes up to four one-sided tests.
    const auto count = static_cast<double>(pair.count());
    const bool last =
        after.control.chunk_budget && count >= static_cast<double>(*after.control.chunk_budget);
    const double look =
        std::ceil(std::log2(count / static_cast<double>(std::max<size_t>(first_look, 1))));
    const double look_alpha = alpha / 2 / (last ? 1 : (look + 1) * (look + 2));
    // Where weights moved, the pooled test takes the share of the other two.
    const std::optional<Requantization> moved = requantization(before, after);
    const double test_alpha = look_alpha / (after.kind == Kind::reference || moved ? 4 : 2);
    const double luck = moved ? pair.margin(Margin::luck) * std::sqrt(moved->redrawn) : 0;

    Judgement judgement = judge_kld(pair, test_alpha, luck);
    if (moved) {
        judgement.change["kld_luck"] = luck * judgement.change.at("kld_before");
    }
    if (moved && moved->error) {
        judgement.change["tensor_error_change"] = *moved->error;
        if (*moved->error > pair.margin(Margin::tensor_error)) {
            regress(judgement,
                    fmt::format("its tensors' error rose by {:.2f}%", 100 * *moved->error));
        }
    }
    judge_tail(pair, judgement);
    judge_same_top(pair, test_alpha, luck, judgement);
    if (after.kind == Kind::reference) {
        judge_own_perplexity(pair, test_alpha, judgement);
    }
    if (pair.count() < 2 && judgement.outcome != Outcome::regressed) {
        judgement.outcome = Outcome::changed;
        judgement.undecided = true;
        judgement.worst_loss = INFINITY;
    }
    judgement.detail += tensor_changes(before, after);
    return judgement;
}

}  // namespace quantgate
