// Weight matrices times activations, with broadcast batches.

#include "quant/operations/reference.h"

namespace quantgate::operations {
namespace {

KernelCall make_matmul(const KernelSpec& spec, OperandMaker& maker, Random& random) {
    const Shape& shape = spec.shape;
    const int64_t matrices = int64_t{shape.batches} * shape.group;
    return {.operands = {maker.weights(random, spec),
                         activations(random, spec.operands,
                                     {maker.columns(shape), shape.tokens, matrices, 1})},
            .result_count = matrices * shape.rows * shape.tokens};
}

Expectation expect_matmul(Ggml& ggml, const KernelCall& call, Arithmetic arithmetic) {
    const Factors factors(ggml, call, arithmetic);
    Expectation result;
    for (Index i = 0; i < factors.activations.cols(); ++i) {
        append_product(result, factors, i / call.spec.shape.tokens / call.spec.shape.group, i);
    }
    return result;
}

}  // namespace

Operation matmul() {
    return {.graph = "return ggml_mul_mat(ctx, in[0], in[1]);",
            .sweeps = {{Operands::exact, 48},
                       {Operands::ordinary, 10},
                       {Operands::extreme, 10},
                       {Operands::large, 6}},
            .make = make_matmul,
            .expect = expect_matmul,
            .repacks = true,
            .adjust_swept = [](KernelSpec& spec, const Type&) {
                spec.shape.batches = spec.repack ? 1 : spec.shape.batches;
            }};
}

}  // namespace quantgate::operations
