// Rows of activations stored in a cache at the places that ids name, as llama.cpp writes K and V.
// A shape's rows are those of the cache that stay as they were.

#include <numeric>

#include "quant/operations/reference.h"

namespace quantgate::operations {
namespace {

constexpr const char* kSetRows = "return ggml_set_rows(ctx, in[2], in[0], in[1]);";

/// In an odd variant, all matrices share their places.
template <typename Id> Operand places(Random& random, const Shape& shape) {
    const bool shared = shape.variant % 2 == 1;
    const Extent extent{shape.tokens, shared ? 1 : shape.batches, shared ? 1 : shape.sequences, 1};
    std::vector<Id> free(shape.rows + shape.tokens);
    std::iota(free.begin(), free.end(), 0);
    std::vector<Id> ids;
    while (std::ssize(ids) < count_of(extent)) {
        const auto token = static_cast<int>(ids.size() % shape.tokens);
        std::swap(free[token], free[random.between(token, shape.rows + shape.tokens - 1)]);
        ids.push_back(free[token]);
    }
    return plain(sizeof(Id) == 8 ? kI64 : kI32, extent, ids);
}

KernelCall make_scatter(const KernelSpec& spec, OperandMaker& maker, Random& random) {
    const Shape& shape = spec.shape;
    const Extent rows{maker.columns(shape), shape.tokens, shape.batches, shape.sequences};
    const Extent cache{rows[0], shape.rows + shape.tokens, rows[2], rows[3]};
    return {.operands = {activations(random, spec, rows, 0), places<int64_t>(random, shape),
                         maker.draw(random, Operands::exact, cache)},
            .result_type = maker.type(),
            .result_count = count_of(cache)};
}

/// Steps through F16, BF16 and F32 rows, and I32 and I64 ids.
KernelCall make_scatter_half(const KernelSpec& spec, OperandMaker& maker, Random& random) {
    KernelCall call = make_scatter(spec, maker, random);
    if (spec.seed % 3 < 2) {
        call.operands[0] =
            maker.encoded(half_type(spec.seed % 3 == 0 ? kF16 : kBf16), call.operands[0]);
    }
    if (spec.seed % 2 == 0) {
        call.operands[1] = places<int32_t>(random, spec.shape);
    }
    return call;
}

Expectation expect_scatter(Ggml& ggml, const KernelCall& call, Arithmetic /*arithmetic*/) {
    const Shape& shape = call.spec.shape;
    const MatrixXd rows = decode(ggml, call.operands[0]);
    const MatrixXd errors = encoding_error(ggml, call.result_type, rows);
    MatrixXd values = decode(ggml, call.operands[2]);
    MatrixXd tolerances = MatrixXd::Zero(values.rows(), values.cols());
    for (Index i = 0; i < rows.cols(); ++i) {
        const Index place = i / shape.tokens * (shape.rows + shape.tokens) +
                            id_at(call.operands[1], i % count_of(call.operands[1].extent));
        values.col(place) = rows.col(i);
        tolerances.col(place) = errors.col(i);
    }
    Expectation result;
    append(result, values, tolerances);
    return result;
}

/// Encoding is slow for some types, so calls are small.
void adjust_scatter(KernelSpec& spec, const Type& type) {
    adjust_views(spec, type);
    const Nth nth{spec.seed};
    spec.shape.blocks = type.block > 64 ? nth({1, 2}) : nth({2, 1, 4, 3, 9});
    spec.shape.tokens = nth({1, 4, 2, 7, 3, 5, 9});
}

/// A token in a long cache, a long prompt, and a token of a wide model.
void adjust_scatter_production(KernelSpec& spec, const Type& type) {
    const Nth nth{spec.seed};
    const bool cached = type.block <= 64;  // no KV cache has longer blocks
    spec.shape = {.blocks = blocks_for(nth({32, 64, 4096}), type),
                  .rows = nth({cached ? 66000 : 600, 100, 30}),
                  .tokens = nth({40, cached ? 2048 : 130, 2}),
                  .threads = 2};
}

bool can_store(const Type& type) {
    return type.has_plain_encoder;
}

}  // namespace

Operation scatter() {
    return {.checks = "SET_ROWS",
            .graph = kSetRows,
            .sweeps = {{Operands::ordinary, 9},
                       {Operands::ordinary, 3, "production", adjust_scatter_production}},
            .make = make_scatter,
            .expect = expect_scatter,
            .needs = "ggml_set_rows",
            .applies = can_store,
            .adjust_swept = adjust_scatter};
}

Operation scatter_half() {
    return {.checks = "SET_ROWS",
            .graph = kSetRows,
            .sweeps = {{Operands::ordinary, 6}},
            .make = make_scatter_half,
            .expect = expect_scatter,
            .needs = kSinceDecember2026,
            .applies = can_store,
            .adjust_swept = adjust_scatter};
}

}  // namespace quantgate::operations
