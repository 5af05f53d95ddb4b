#include "quant/operations/attention_call.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include <fmt/ranges.h>

#include "quant/operations/reference.h"

namespace quantgate::operations {
namespace {

/// Causal, as at the end of a prompt, and each further sequence is a position shorter. Older builds
/// need its rows padded to a multiple of 64.
Operand causal_mask(const Shape& shape, OperandMaker& maker) {
    const Extent extent{shape.rows, (shape.tokens + 63) / 64 * int64_t{64}, 1, shape.sequences};
    const int64_t window = (shape.variant & kSlidingWindow) != 0 ? shape.rows / 4 + 1 : shape.rows;
    std::vector<float> mask(count_of(extent), -INFINITY);
    for (int64_t sequence = 0; sequence < shape.sequences; ++sequence) {
        for (int64_t token = 0; token < shape.tokens; ++token) {
            const int64_t last = std::max<int64_t>(0, shape.rows - shape.tokens + token - sequence);
            for (int64_t row = std::max<int64_t>(0, last + 1 - window); row <= last; ++row) {
                mask[(sequence * extent[1] + token) * shape.rows + row] =
                    (shape.variant & kAlibi) != 0 ? static_cast<float>(row - last) : 0;
            }
        }
    }
    return maker.encoded(half_type(kF16), plain(kF32, extent, mask));
}

/// Shows each token the two positions whose scores in the first head lie furthest apart, and
/// cancels those. They then weigh the same, and a small relative error in the scores shows most.
Operand cancelling_mask(const KernelCall& call, const Shape& shape, OperandMaker& maker) {
    const std::vector<float> queries = maker.decoded(call.operands[0]);
    const std::vector<float> keys = maker.decoded(call.operands[1]);
    const auto [columns, tokens, heads, sequences] = call.operands[0].extent;
    const Extent& extent = call.operands[3].extent;
    std::vector<float> mask(count_of(extent), -INFINITY);
    for (int64_t i = 0; i < tokens * sequences; ++i) {
        const int64_t sequence = i / tokens;
        const int64_t token = i % tokens;
        const int64_t cache = sequence % call.operands[1].extent[3] * shape.batches;
        const Eigen::VectorXf scores =
            Eigen::MatrixXf::Map(&keys[cache * shape.rows * columns], columns,
                                 std::max<Index>(1, shape.rows - sequence))
                .transpose() *
            Eigen::VectorXf::Map(&queries[(sequence * heads * tokens + token) * columns], columns);
        const auto [least, most] = std::minmax_element(scores.begin(), scores.end());
        for (const auto score : {least, most}) {
            mask[(sequence * extent[1] + token) * shape.rows + (score - scores.begin())] =
                -call.parameters[0] * *score;
        }
    }
    return maker.encoded(half_type(kF16), plain(kF32, extent, mask));
}

/// One of the usual types of a cache, but not the call's own.
Type other_type(const Type& own, uint64_t seed) {
    const std::array<Type, 3> usual = {half_type(kF16), Type{.id = kQ80, .block = 32, .bytes = 34},
                                       Type{.id = kQ40, .block = 32, .bytes = 18}};
    return usual.at(usual.at(seed % 3).id == own.id ? (seed + 1) % 3 : seed % 3);
}

std::string remark_on(int variant) {
    constexpr std::array kWords = {
        "a soft cap", "ALiBi", "no mask", "a window", "V of another type", "K of another type"};
    std::vector<const char*> words;
    for (size_t bit = 0; bit < kWords.size(); ++bit) {
        words.insert(words.end(), variant >> bit & 1, kWords.at(bit));
    }
    return words.empty() ? "" : fmt::format(" with {}", fmt::join(words, " and "));
}

/// By the ALiBi paper: a geometric series over a power of two of heads, and for the rest every
/// other term of the series for twice as many.
double slope_of(Index head, Index heads, double max_bias) {
    const auto first = static_cast<Index>(std::bit_floor(static_cast<uint64_t>(heads)));
    const double term =
        head < first ? static_cast<double>(head + 1) : static_cast<double>(head - first) + 0.5;
    return std::exp2(-max_bias * term / static_cast<double>(first));
}

Operands queries_for(const KernelSpec& spec) {
    return spec.operands == Operands::sparse ? Operands::sparse : Operands::exact;
}

/// A call's operands, decoded.
class Attention {
  public:
    Attention(Ggml& ggml, const KernelCall& call, Arithmetic arithmetic)
        : call_(call),
          shape_(call.spec.shape),
          heads_(Index{shape_.batches} * shape_.group),
          in_half_(arithmetic == Arithmetic::half),
          // Older CPU kernels sum F16 values in half precision.
          summing_(call.operands[2].type.id == kF16 ? Arithmetic::half : arithmetic),
          queries_(decode(ggml, call.operands[0])),
          slacks_(slack(queries_, queries_for(call.spec), arithmetic)),
          keys_(decode(ggml, call.operands[1])),
          values_(decode(ggml, call.operands[2])),
          mask_(decode(ggml, call.operands[3])) {
        if (call.operands.size() > 4 && call.operands[4].type.id == kF32) {
            sinks_ = decode(ggml, call.operands[4]);
        }
    }

    /// The result and its tolerance for all tokens.
    [[nodiscard]] std::pair<MatrixXd, MatrixXd> of_head(Index sequence, Index head) const {
        const std::vector<Index> rows = cached_rows(sequence, head);
        const MatrixXd keys = keys_(Eigen::indexing::all, rows);
        const MatrixXd values = values_(Eigen::indexing::all, rows);
        const Index query = (sequence * heads_ + head) * shape_.tokens;
        const double scale = call_.parameters[0];
        const double cap = call_.parameters[1];
        MatrixXd weights = keys.transpose() * queries_.middleCols(query, shape_.tokens) * scale;
        if (cap > 0) {
            weights = cap * (weights / cap).array().tanh();
        }
        if (call_.parameters[3] == 0) {
            weights += mask_.middleCols(sequence * call_.operands[3].extent[1], shape_.tokens) *
                       slope_of(head, heads_, call_.parameters[2]);
        }
        const MatrixXd score_errors = envelope(keys, call_.operands[1].type.block).transpose() *
                                      slacks_.middleCols(query, shape_.tokens) * scale;
        Eigen::ArrayXd of_scores(shape_.tokens);
        Eigen::ArrayXd of_sums(shape_.tokens);
        for (Index token = 0; token < shape_.tokens; ++token) {
            auto column = weights.col(token).array();
            const Eigen::ArrayXd visible = column.isFinite().cast<double>();
            const double top = column.maxCoeff();
            column = (column - top).exp() * visible;
            column /= column.sum() + (sinks_.size() > 0 ? std::exp(sinks_(head) - top) : 0);
            of_scores(token) = (score_errors.col(token).array() * visible).maxCoeff();
            // The numerator and the denominator are a sum each.
            of_sums(token) = 2 * sum_error(static_cast<Index>(visible.sum()), summing_);
        }
        const MatrixXd result = values * weights;
        const MatrixXd sizes = envelope(values, values.rows()) * weights;
        if (!in_half_) {
            // An error in the scores changes each weight by at most twice as large a fraction.
            return {result, sizes * (2 * of_scores + of_sums).matrix().asDiagonal()};
        }
        // It only moves weight between values, so its effect follows how much they differ.
        const MatrixXd spreads =
            (values.cwiseAbs2() * weights - result.cwiseAbs2()).cwiseMax(0).cwiseSqrt();
        return {result, spreads * (of_scores.exp() * of_scores.expm1()).matrix().asDiagonal() +
                            sizes * of_sums.matrix().asDiagonal()};
    }

  private:
    [[nodiscard]] std::vector<Index> cached_rows(Index sequence, Index head) const {
        const bool listed = call_.operands.size() > 4 && sinks_.size() == 0;
        const Index matrix = (listed ? 0 : sequence * shape_.batches) + head / shape_.group;
        std::vector<Index> rows(shape_.rows);
        for (Index i = 0; i < shape_.rows; ++i) {
            rows[i] =
                matrix * shape_.rows +
                (listed ? std::max(0, id_at(call_.operands[4], sequence * shape_.rows + i)) : i);
        }
        return rows;
    }

    const KernelCall& call_;
    const Shape& shape_;
    Index heads_;
    bool in_half_;
    Arithmetic summing_;
    MatrixXd queries_;
    MatrixXd slacks_;
    MatrixXd keys_;
    MatrixXd values_;
    MatrixXd mask_;
    MatrixXd sinks_;
};

Operand start_of_rows(const Operand& whole, int64_t length) {
    Operand part{whole.type, whole.extent, {}};
    part.extent[0] = length;
    for (size_t row = 0; row < whole.data.size(); row += whole.type.size_of(whole.extent[0])) {
        std::copy_n(&whole.data[row], whole.type.size_of(length), std::back_inserter(part.data));
    }
    return part;
}

KernelCall make_with_caches(const KernelSpec& spec, OperandMaker& maker, Random& random,
                            int caches) {
    const Shape& shape = spec.shape;
    const auto has = [&](AttentionOption option) { return (shape.variant & option) != 0; };
    const int64_t columns = maker.columns(shape);
    const int64_t value_columns = has(kShorterValues) && columns > 64 ? columns - 64 : columns;
    const auto cache = [&](bool other, Operands operands, int64_t length) {
        Operand drawn = (other ? maker.other(other_type(maker.type(), spec.seed)) : maker)
                            .draw(random, operands, {length, shape.rows, shape.batches, caches});
        drawn.layout = shape.layout(0);
        return drawn;
    };
    const Extent extent{columns, shape.tokens, int64_t{shape.batches} * shape.group,
                        shape.sequences};
    Operand queries = activations(random, queries_for(spec), extent);
    queries.layout = shape.layout(1);
    const bool large = spec.operands == Operands::large;
    KernelCall call{
        .operands = {queries, cache(has(kOtherKeys), Operands::ordinary, columns),
                     cache(has(kOtherValues), large ? Operands::large : Operands::ordinary,
                           value_columns),
                     causal_mask(shape, maker)},
        .result_count = count_of(extent) / columns * value_columns,
        .parameters = {2 / std::sqrt(static_cast<float>(columns)), has(kSoftCap) ? 2.0F : 0.0F,
                       has(kAlibi) && !has(kUnmasked) ? 8.0F : 0.0F, has(kUnmasked) ? 1.0F : 0.0F},
        .remark = remark_on(shape.variant)};
    if (spec.operands == Operands::sparse) {
        call.parameters = {4, 0, 0, 0};
        call.operands[3] = cancelling_mask(call, shape, maker);
        call.remark = remark_on(shape.variant & (kOtherValues | kOtherKeys));
    }
    call.parameters.push_back(has(kValuesInKeys) ? 1 : 0);
    if (has(kValuesInKeys)) {
        call.operands[2] = start_of_rows(call.operands[1], value_columns);
        call.remark += ", V being a view of K";
    }
    return call;
}

}  // namespace

KernelCall make_attention(const KernelSpec& spec, OperandMaker& maker, Random& random) {
    return make_with_caches(spec, maker, random, spec.shape.sequences);
}

/// Sinks lie both below and above the highest score.
KernelCall make_sinks(const KernelSpec& spec, OperandMaker& maker, Random& random) {
    KernelCall call = make_attention(spec, maker, random);
    std::vector<float> sinks(call.operands[0].extent[2]);
    std::ranges::generate(sinks, [&] { return 8 * random.uniform() - 2; });
    call.operands.push_back(plain(kF32, {std::ssize(sinks), 1, 1, 1}, sinks));
    return call;
}

/// The places that the mask hides from a whole sequence are padding.
KernelCall make_attention_rows(const KernelSpec& spec, OperandMaker& maker, Random& random) {
    const Shape& shape = spec.shape;
    KernelCall call = make_with_caches(spec, maker, random, 1);
    call.parameters[3] = 0;
    std::vector<int32_t> rows;
    for (int i = 0; i < shape.rows * shape.sequences; ++i) {
        const bool padding = i % shape.rows > std::max(0, shape.rows - 1 - i / shape.rows);
        rows.push_back(padding ? -1 : random.between(0, shape.rows - 1));
    }
    call.operands.push_back(plain(kI32, {shape.rows, shape.sequences, 1, 1}, rows));
    return call;
}

Expectation expect_attention(Ggml& ggml, const KernelCall& call, Arithmetic arithmetic) {
    const Attention attention(ggml, call, arithmetic);
    const auto [columns, tokens, heads, sequences] = call.operands[0].extent;
    const Index length = call.operands[2].extent[0];
    Expectation result;
    for (Index sequence = 0; sequence < sequences; ++sequence) {
        MatrixXd values(length * heads, tokens);
        MatrixXd tolerances(length * heads, tokens);
        for (Index head = 0; head < heads; ++head) {
            const auto [own, tolerance] = attention.of_head(sequence, head);
            values.middleRows(head * length, length) = own;
            tolerances.middleRows(head * length, length) = tolerance;
        }
        append(result, values, tolerances);
    }
    return result;
}

}  // namespace quantgate::operations
