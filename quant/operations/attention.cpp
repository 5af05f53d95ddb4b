// Flash attention with K and V of the type. A row is a cached position, and a batch a K/V head.

#include <algorithm>
#include <cmath>

#include "quant/operations/reference.h"

namespace quantgate::operations {
namespace {

/// Causal, as at the end of a prompt. Older builds need its rows padded to a multiple of 64.
Operand causal_mask(const Shape& shape) {
    constexpr uint16_t kMinusInfinity = 0xfc00;
    const Extent extent{shape.rows, (shape.tokens + 63) / 64 * int64_t{64}, 1, 1};
    std::vector<uint16_t> mask(count_of(extent), kMinusInfinity);
    for (int64_t token = 0; token < shape.tokens; ++token) {
        const int64_t visible = std::max<int64_t>(1, shape.rows - shape.tokens + token + 1);
        std::fill_n(mask.begin() + token * shape.rows, visible, 0);
    }
    return plain(kF16, extent, mask);
}

KernelCall make_attention(const KernelSpec& spec, OperandMaker& maker, Random& random) {
    const Shape& shape = spec.shape;
    const int64_t columns = maker.columns(shape);
    const Extent queries{columns, shape.tokens, int64_t{shape.batches} * shape.group, 1};
    const Extent cache{columns, shape.rows, shape.batches, 1};
    const bool large = spec.operands == Operands::large;
    const bool capped = shape.variant == 1;
    return {.operands = {activations(random, Operands::exact, queries),
                         maker.draw(random, Operands::ordinary, cache),
                         maker.draw(random, large ? Operands::large : Operands::ordinary, cache),
                         causal_mask(shape)},
            .result_count = count_of(queries),
            .parameters = {2 / std::sqrt(static_cast<float>(columns)), capped ? 2.0F : 0.0F},
            .remark = capped ? " with a soft cap" : ""};
}

Expectation expect_attention(Ggml& ggml, const KernelCall& call, Arithmetic arithmetic) {
    const Shape& shape = call.spec.shape;
    const double scale = call.parameters[0];
    const double cap = call.parameters[1];
    const Type& type = call.operands[1].type;
    const MatrixXd queries = decode(ggml, call.operands[0]);
    const MatrixXd slacks = slack(queries, Operands::exact, arithmetic);
    const MatrixXd keys = decode(ggml, call.operands[1]);
    const MatrixXd key_sizes = envelope(keys, type.block);
    const MatrixXd values = decode(ggml, call.operands[2]);
    // ggml's CPU kernel sums F16 values in half precision.
    const Arithmetic summing = type.id == kF16 ? Arithmetic::half : arithmetic;
    Expectation result;
    for (Index token = 0; token < shape.tokens; ++token) {
        const Index visible = std::max<Index>(1, shape.rows - shape.tokens + token + 1);
        for (Index head = 0; head < Index{shape.batches} * shape.group; ++head) {
            const Index first = head / shape.group * shape.rows;
            const Index query = head * shape.tokens + token;
            Eigen::ArrayXd scores =
                keys.middleCols(first, visible).transpose() * queries.col(query) * scale;
            if (cap > 0) {
                scores = cap * (scores / cap).tanh();
            }
            Eigen::VectorXd weights = (scores - scores.maxCoeff()).exp();
            weights /= weights.sum();
            // An error in the scores changes each weight by at most twice as large a fraction. The
            // numerator and the denominator are a sum each.
            const double score_error =
                (key_sizes.middleCols(first, visible).transpose() * slacks.col(query)).maxCoeff() *
                scale;
            const auto mixed = values.middleCols(first, visible);
            append(result, mixed * weights,
                   mixed.cwiseAbs().rowwise().maxCoeff() *
                       (2 * score_error + 2 * sum_error(visible, summing)));
        }
    }
    return result;
}

void adjust_swept_attention(KernelSpec& spec, const Type& type) {
    const Nth nth{spec.seed};
    Shape& shape = spec.shape;
    shape.blocks = nth({64, 128, 64}) / static_cast<int>(std::max<int64_t>(type.block, 32));
    shape.rows = nth({256, 1, 512, 33, 64, 127, 31});
    shape.tokens = nth({1, 3, 1, 64, 17, 65, 32, 2});
    shape.group = nth({1, 4, 2, 2});
    shape.batches = nth({1, 2, 2, 1, 1});
    shape.tail = 0;
}

void adjust_random_attention(Shape& shape, Random& random) {
    shape.blocks = random_size(random, 2, 4);
    shape.rows = random_size(random, 130, 1100);
    shape.tail = 0;
}

}  // namespace

Operation attention() {
    return {.graph = R"(
    return accumulate_in_f32(
        ggml_flash_attn_ext(ctx, in[0], in[1], in[2], in[3], parameters[0], 0, parameters[1]));)",
            .sweeps = {{Operands::exact, 14}, {Operands::large, 4}},
            .make = make_attention,
            .expect = expect_attention,
            // KV caches need blocks no longer than a head, and an encoder that needs no grid.
            .applies = [](const Type& type) { return type.block <= 64 && type.has_plain_encoder; },
            .adjust_swept = adjust_swept_attention,
            .adjust_random = adjust_random_attention};
}

}  // namespace quantgate::operations
