// DeepSeek's lightning indexer: each cached key's score is a weighted sum, over the heads, of its
// positive products with a token's queries. A row is a cached position, and a batch a head.

#include "quant/operations/reference.h"

namespace quantgate::operations {
namespace {

/// In variant 1, the sequences share their mask.
KernelCall make_indexer(const KernelSpec& spec, OperandMaker& maker, Random& random) {
    const Shape& shape = spec.shape;
    const int64_t columns = maker.columns(shape);
    Operand keys = maker.draw(random, spec.operands, {columns, 1, shape.rows, shape.sequences});
    keys.layout = shape.layout(0);
    const Extent mask{shape.rows, shape.tokens, 1, shape.variant == 1 ? 1 : shape.sequences};
    return {
        .operands = {keys,
                     activations(random, spec,
                                 {columns, shape.batches, shape.tokens, shape.sequences}, 1),
                     activations(random, Operands::ordinary,
                                 {shape.batches, shape.tokens, 1, shape.sequences}),
                     maker.encoded(half_type(kF16), activations(random, Operands::exact, mask))},
        .result_count = int64_t{shape.rows} * shape.tokens * shape.sequences};
}

Expectation expect_indexer(Ggml& ggml, const KernelCall& call, Arithmetic arithmetic) {
    const Shape& shape = call.spec.shape;
    const MatrixXd keys = decode(ggml, call.operands[0]);
    const MatrixXd sizes = envelope(keys, call.operands[0].type.block);
    const MatrixXd queries = decode(ggml, call.operands[1]);
    const MatrixXd weights = decode(ggml, call.operands[2]);
    const MatrixXd mask = decode(ggml, call.operands[3]);
    const double error = sum_error(keys.rows() + shape.batches, arithmetic);
    Expectation result;
    for (Index token = 0; token < weights.cols(); ++token) {
        const Index first = token / shape.tokens * shape.rows;
        const MatrixXd own = queries.middleCols(token * shape.batches, shape.batches);
        const MatrixXd products = keys.middleCols(first, shape.rows).transpose() * own;
        const MatrixXd bounds = sizes.middleCols(first, shape.rows).transpose() * own.cwiseAbs();
        const MatrixXd added = mask.col(token % mask.cols());
        append(result, products.cwiseMax(0) * weights.col(token) + added,
               (bounds * weights.col(token).cwiseAbs() + added.cwiseAbs()) * error);
    }
    return result;
}

void adjust_indexer(KernelSpec& spec, const Type& type) {
    adjust_views(spec, type);
    spec.shape.blocks = blocks_for(128, type);
    spec.shape.batches = Nth{spec.seed}({64, 3, 32, 1, 4});
    spec.shape.tail = 0;
}

}  // namespace

Operation indexer() {
    return {.checks = "LIGHTNING_INDEXER",
            .graph = "return ggml_lightning_indexer(ctx, in[1], in[0], in[2], in[3]);",
            .sweeps = {{Operands::exact, 9}},
            .make = make_indexer,
            .expect = expect_indexer,
            .needs = "ggml_lightning_indexer",
            .sums = true,
            .applies = [](const Type& type) { return type.block <= 64; },
            .adjust_swept = adjust_indexer};
}

}  // namespace quantgate::operations
