// The vectorised pass behind score_token. Highway compiles this file once for each instruction set.

#include <algorithm>
#include <array>
#include <cmath>

#include "model/scoring.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "model/scoring_pass.cpp"
#define HWY_DISABLED_TARGETS \
    (HWY_SSSE3 | HWY_SSE4 | HWY_AVX3_DL | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128)
// clang-format off
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace quantgate::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::ScalableTag<float>;
using Vector = hn::Vec<Floats>;

/// Values summed in single precision, before the sum moves to a double.
constexpr size_t kBlock = 512;
/// Below e^-60 of the top token's, probabilities are taken as that, which keeps denormals away.
constexpr float kRange = 60;

HWY_INLINE Vector all(float value) {
    return hn::Set(Floats(), value);
}

HWY_INLINE double total(Vector values) {
    return hn::GetLane(hn::SumOfLanes(Floats(), values));
}

/// e^x - 1 - x for |x| up to 0.35, without the cancellation of that expression.
HWY_INLINE Vector curve(Vector x) {
    Vector sum = all(1.0F / 5040);
    for (const float factorial : {720.0F, 120.0F, 24.0F, 6.0F, 2.0F}) {
        sum = hn::MulAdd(sum, x, all(1 / factorial));
    }
    return hn::Mul(sum, hn::Mul(x, x));
}

/// e^x for x up to kRange.
HWY_INLINE Vector exponential(Vector x) {
    x = hn::Max(x, all(-kRange));
    const auto power = hn::NearestInt(hn::Mul(x, all(1.44269504F)));
    const Vector whole = hn::ConvertTo(Floats(), power);
    // ln 2 in two parts, the first of which multiplies exactly
    const Vector rest =
        hn::NegMulAdd(whole, all(-2.12194440e-4F), hn::NegMulAdd(whole, all(0.693359375F), x));
    const auto mantissa =
        hn::BitCast(hn::RebindToSigned<Floats>(), hn::Add(hn::Add(curve(rest), rest), all(1)));
    return hn::BitCast(Floats(), hn::Add(mantissa, hn::ShiftLeft<23>(power)));
}

/// The first largest value's index, or the size if a value is not finite.
size_t find_top(std::span<const float> values) {
    const size_t lanes = hn::Lanes(Floats());
    const size_t whole = values.size() / lanes * lanes;
    Vector poison = all(0);  // 0 times a non-finite value is NaN
    float best = -INFINITY;
    size_t best_block = 0;
    for (size_t start = 0; start < whole; start += kBlock) {
        Vector top = all(-INFINITY);
        Vector zero = all(0);
        for (size_t i = start; i < std::min(start + kBlock, whole); i += lanes) {
            const Vector x = hn::LoadU(Floats(), &values[i]);
            top = hn::Max(top, x);
            zero = hn::Or(zero, hn::Mul(x, all(0)));
        }
        poison = hn::Add(poison, zero);
        if (const float most = hn::GetLane(hn::MaxOfLanes(Floats(), top)); most > best) {
            best = most;
            best_block = start;
        }
    }
    double check = total(poison);
    for (size_t i = whole; i < values.size(); ++i) {
        check += 0 * values[i];
        best_block = values[i] > best ? i : best_block;
        best = std::max(best, values[i]);
    }
    return check != 0 ? values.size()
                      : std::ranges::find(values.subspan(best_block), best) - values.begin();
}

/// With p and q the two rows less their values at the reference's top token, and d = q - p:
struct Sums {
    double p = 0;      ///< of e^p
    double q = 0;      ///< of e^q
    double gap = 0;    ///< of e^p d
    double curve = 0;  ///< of e^p (e^d - 1 - d)
};

/// `count` is a whole number of vectors.
void add_block(const float* reference, const float* logits, size_t count, float reference_origin,
               float origin, Sums& sums) {
    Vector sum_p = all(0);
    Vector sum_q = all(0);
    Vector sum_gap = all(0);
    Vector sum_curve = all(0);
    for (size_t i = 0; i < count; i += hn::Lanes(Floats())) {
        const Vector p = hn::Sub(hn::LoadU(Floats(), reference + i), all(reference_origin));
        const Vector q = hn::Sub(hn::LoadU(Floats(), logits + i), all(origin));
        const Vector d = hn::Sub(q, p);
        const Vector weight = hn::IfThenElseZero(hn::Gt(p, all(-kRange)), exponential(p));
        const Vector other = hn::IfThenElseZero(hn::Gt(q, all(-kRange)), exponential(q));
        const Vector gap = hn::Mul(weight, d);
        sum_p = hn::Add(sum_p, weight);
        sum_q = hn::Add(sum_q, other);
        sum_gap = hn::Add(sum_gap, gap);
        sum_curve = hn::Add(
            sum_curve, hn::IfThenElse(hn::Lt(hn::Abs(d), all(0.35F)), hn::Mul(weight, curve(d)),
                                      hn::Sub(hn::Sub(other, weight), gap)));
    }
    sums.p += total(sum_p);
    sums.q += total(sum_q);
    sums.gap += total(sum_gap);
    sums.curve += total(sum_curve);
}

/// The sum of e^p that add_block takes, bit for bit.
double block_weight(const float* logits, float origin) {
    Vector sum = all(0);
    for (size_t i = 0; i < kBlock; i += hn::Lanes(Floats())) {
        const Vector p = hn::Sub(hn::LoadU(Floats(), logits + i), all(origin));
        sum = hn::Add(sum, hn::IfThenElseZero(hn::Gt(p, all(-kRange)), exponential(p)));
    }
    return total(sum);
}

/// What is left of a row after its whole blocks, filled up with values of no weight.
std::array<float, kBlock> last_block(std::span<const float> row, float origin) {
    std::array<float, kBlock> block{};
    std::fill(std::ranges::copy(row.last(row.size() % kBlock), block.begin()).out, block.end(),
              origin - 2 * kRange - std::abs(origin));
    return block;
}

/// A row against itself needs a third of the work.
TokenScore score_alone(std::span<const float> logits, Token next) {
    const size_t top = find_top(logits);
    if (top == logits.size()) {
        return {NAN, NAN, NAN, false};
    }
    const float origin = logits[top];
    double sum = 0;
    for (size_t start = 0; start + kBlock <= logits.size(); start += kBlock) {
        sum += block_weight(&logits[start], origin);
    }
    sum += block_weight(last_block(logits, origin).data(), origin);
    const double nll = std::log(sum) - (double{logits[next]} - origin);
    return {.nll = nll, .reference_nll = nll};
}

TokenScore score_row(std::span<const float> reference, std::span<const float> logits, Token next) {
    if (reference.data() == logits.data()) {
        return score_alone(logits, next);
    }
    const size_t size = logits.size();
    const size_t reference_top = find_top(reference);
    const size_t top = find_top(logits);
    if (reference_top == size || top == size) {
        return {NAN, NAN, NAN, false};
    }
    const float reference_origin = reference[reference_top];
    const float origin = logits[reference_top];
    if (!(logits[top] - origin < kRange)) {
        return score_token_exactly(reference, logits, next);
    }
    Sums sums;
    const size_t whole = size / kBlock * kBlock;
    for (size_t start = 0; start < whole; start += kBlock) {
        add_block(&reference[start], &logits[start], kBlock, reference_origin, origin, sums);
    }
    add_block(last_block(reference, reference_origin).data(), last_block(logits, origin).data(),
              kBlock, reference_origin, origin, sums);

    // The KLD is ln(q / p) - gap / p, and q = p + gap + curve. For close rows only the second form
    // keeps its precision, as all of its terms are small.
    const double gap = sums.gap / sums.p;
    const double curve = sums.curve / sums.p;
    const double kld = (curve < 0.01 ? std::log1p(gap + curve) : std::log(sums.q / sums.p)) - gap;
    if (!std::isfinite(kld)) {
        return score_token_exactly(reference, logits, next);  // differences past a float's range
    }
    return {.nll = std::log(sums.q) - (double{logits[next]} - origin),
            .reference_nll = std::log(sums.p) - (double{reference[next]} - reference_origin),
            .kld = std::max(0.0, kld),
            .same_top = top == reference_top};
}

}  // namespace quantgate::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace quantgate {

// Highway's own dispatcher lies in a shared library that would load the system's libstdc++.
TokenScore score_token(std::span<const float> reference, std::span<const float> logits,
                       Token next) {
#if HWY_TARGETS & HWY_AVX3
    if (__builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512bw")) {
        return N_AVX3::score_row(reference, logits, next);
    }
#endif
#if HWY_TARGETS & HWY_AVX2
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
        return N_AVX2::score_row(reference, logits, next);
    }
#endif
    return HWY_STATIC_DISPATCH(score_row)(reference, logits, next);
}

}  // namespace quantgate
#endif
