// The sum of the outer products of weight rows and activation rows, as in a backward pass.

#include "quant/operations/reference.h"

namespace quantgate::operations {
namespace {

KernelCall make_outer(const KernelSpec& spec, OperandMaker& maker, Random& random) {
    const Shape& shape = spec.shape;
    const Extent factors{shape.tokens, shape.rows, shape.batches, shape.sequences};
    return {.operands = {maker.weights(random, spec), activations(random, spec, factors, 1)},
            .result_count = maker.columns(shape) * count_of(factors) / shape.rows};
}

Expectation expect_outer(Ggml& ggml, const KernelCall& call, Arithmetic arithmetic) {
    const Index rows = call.spec.shape.rows;
    const MatrixXd weights = decode(ggml, call.operands[0]);
    const MatrixXd sizes = envelope(weights, call.operands[0].type.block);
    const MatrixXd factors = decode(ggml, call.operands[1]);
    Expectation result;
    for (Index first = 0; first < weights.cols(); first += rows) {
        const MatrixXd right = factors.middleCols(first, rows).transpose();
        append(result, weights.middleCols(first, rows) * right,
               sizes.middleCols(first, rows) * right.cwiseAbs() * sum_error(rows, arithmetic));
    }
    return result;
}

}  // namespace

Operation outer() {
    return {.checks = "OUT_PROD",
            .graph = "return ggml_out_prod(ctx, in[0], in[1]);",
            .sweeps = {{Operands::exact, 6}},
            .make = make_outer,
            .expect = expect_outer,
            .applies = [](const Type& type) { return type.block > 1; },
            .adjust_swept = adjust_views};
}

}  // namespace quantgate::operations
