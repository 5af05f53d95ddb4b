#include "model/scoring.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>
#include <vector>

namespace quantgate {
namespace {

using Values = std::vector<double>;

template <typename Function> Values each(std::span<const TokenScore> scores, Function function) {
    Values values(scores.size());
    std::ranges::transform(scores, values.begin(), function);
    return values;
}

double mean(const Values& values) {
    return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

/// The covariance of two means.
double covariance(const Values& a, const Values& b) {
    const double mean_a = mean(a);
    const double mean_b = mean(b);
    double sum = 0;
    for (size_t i = 0; i < a.size(); ++i) {
        sum += (a[i] - mean_a) * (b[i] - mean_b);
    }
    const auto n = static_cast<double>(a.size());
    return n > 1 ? sum / n / (n - 1) : 0;
}

double error(const Values& values) {
    return std::sqrt(covariance(values, values));
}

void add_distribution(Metrics& metrics, const std::string& name, Values values) {
    static const std::map<std::string, double> percentiles = {
        {"min", 0},    {"p00_1", 0.001}, {"p01", 0.01}, {"p05", 0.05}, {"p10", 0.1},
        {"p25", 0.25}, {"median", 0.5},  {"p75", 0.75}, {"p90", 0.9},  {"p95", 0.95},
        {"p99", 0.99}, {"p99_9", 0.999}, {"max", 1}};
    const std::string prefix = name + "_";
    metrics[prefix + "mean"] = mean(values);
    metrics[prefix + "mean_error"] = error(values);
    std::ranges::sort(values);
    for (const auto& [label, fraction] : percentiles) {
        const double rank = fraction * static_cast<double>(values.size() - 1);
        const auto below = static_cast<size_t>(rank);
        const size_t above = std::min(below + 1, values.size() - 1);
        metrics[prefix + label] = std::lerp(values[below], values[above], rank - std::floor(rank));
    }
}

void add_perplexities(Metrics& metrics, std::span<const TokenScore> scores) {
    const Values nll = each(scores, [](const auto& s) { return s.nll; });
    const Values base = each(scores, [](const auto& s) { return s.reference_nll; });
    const Values ln_ratio = each(scores, [](const auto& s) { return s.nll - s.reference_nll; });
    const auto add_exponential = [&](const std::string& name, const Values& logs) {
        const double value = metrics[name] = std::exp(mean(logs));
        metrics[name + "_error"] = value * error(logs);
        return value;
    };
    const double ppl = add_exponential("ppl", nll);
    const double ppl_base = add_exponential("ppl_base", base);
    add_exponential("ppl_ratio", ln_ratio);
    metrics["ln_ppl_ratio"] = mean(ln_ratio);
    metrics["ln_ppl_ratio_error"] = error(ln_ratio);
    metrics["ppl_diff"] = ppl - ppl_base;
    metrics["ppl_diff_error"] = error(
        each(scores, [&](const auto& s) { return ppl * s.nll - ppl_base * s.reference_nll; }));
    const double spread = std::sqrt(covariance(nll, nll) * covariance(base, base));
    metrics["ln_ppl_correlation"] = spread > 0 ? covariance(nll, base) / spread : 1;
}

}  // namespace

TokenScore score_token_exactly(std::span<const float> reference, std::span<const float> logits,
                               Token next) {
    const auto reference_top = std::ranges::max_element(reference);
    const auto top = std::ranges::max_element(logits);
    double reference_sum = 0;
    double sum = 0;
    double weighted_gap = 0;
    for (size_t i = 0; i < logits.size(); ++i) {
        const double p = double{reference[i]} - *reference_top;
        const double q = double{logits[i]} - *top;
        const double weight = std::exp(p);
        reference_sum += weight;
        sum += std::exp(q);
        weighted_gap += weight * (p - q);
    }
    return {.nll = std::log(sum) - (double{logits[next]} - *top),
            .reference_nll = std::log(reference_sum) - (double{reference[next]} - *reference_top),
            // Only rounding, of about 1e-16, can take this below zero.
            .kld = std::max(0.0, weighted_gap / reference_sum + std::log(sum / reference_sum)),
            .same_top = top - logits.begin() == reference_top - reference.begin()};
}

Metrics summarize(std::span<const TokenScore> scores) {
    Metrics metrics{{"tokens", static_cast<double>(scores.size())}};
    add_perplexities(metrics, scores);
    add_distribution(metrics, "kld", each(scores, [](const auto& s) { return s.kld; }));

    const auto delta_p = [](const auto& s) {
        return std::exp(-s.nll) - std::exp(-s.reference_nll);
    };
    add_distribution(metrics, "delta_p", each(scores, delta_p));
    const Values squares = each(scores, [&](const auto& s) { return delta_p(s) * delta_p(s); });
    const double rms = metrics["delta_p_rms"] = std::sqrt(mean(squares));
    metrics["delta_p_rms_error"] = rms > 0 ? error(squares) / (2 * rms) : 0;

    const Values same_top = each(scores, [](const auto& s) { return s.same_top ? 1.0 : 0.0; });
    metrics["same_top"] = mean(same_top);
    metrics["same_top_error"] = error(same_top);
    return metrics;
}

Metrics errors_by_chunk(std::span<const TokenScore> scores, std::span<const size_t> sizes) {
    Metrics metrics;
    const auto add = [&](const std::string& name, const Values& values, bool exponential) {
        const double level = mean(values);
        Values excesses;
        for (auto at = values.begin(); const auto size : Values(sizes.begin(), sizes.end())) {
            const auto end = at + static_cast<ptrdiff_t>(size);
            excesses.push_back(std::accumulate(std::exchange(at, end), end, -size * level));
        }
        metrics[name + "_chunk_error"] = (exponential ? std::exp(level) : 1) * error(excesses) *
                                         static_cast<double>(sizes.size()) /
                                         static_cast<double>(values.size());
    };
    if (sizes.size() > 1) {
        add("ppl", each(scores, [](const auto& s) { return s.nll; }), true);
        add("ppl_base", each(scores, [](const auto& s) { return s.reference_nll; }), true);
        add("kld_mean", each(scores, [](const auto& s) { return s.kld; }), false);
        add("same_top", each(scores, [](const auto& s) { return s.same_top ? 1.0 : 0.0; }), false);
    }
    return metrics;
}

}  // namespace quantgate
