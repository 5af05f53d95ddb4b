// Weights plus activations, as when an adapter is merged.

#include "quant/operations/reference.h"

namespace quantgate::operations {
namespace {

/// The sum is F32, but in variant 1 it keeps a type that every device can encode.
KernelCall make_add(const KernelSpec& spec, OperandMaker& maker, Random& random) {
    const Type& type = maker.type();
    const Operand weights = maker.weights(random, spec);
    const bool kept = type.block == 1 || (spec.shape.variant == 1 && type.block <= 32);
    return {.operands = {weights, activations(random, spec, weights.extent, 1)},
            .result_type = kept ? type : f32_type(),
            .result_count = count_of(weights.extent)};
}

Expectation expect_add(Ggml& ggml, const KernelCall& call, Arithmetic arithmetic) {
    const MatrixXd weights = decode(ggml, call.operands[0]);
    const MatrixXd sums = weights + decode(ggml, call.operands[1]);
    Expectation result;
    append(result, sums,
           decoding_error(weights, call.operands[0].type.block, arithmetic) +
               (call.result_type.id == kF32 ? decoding_error(sums, 1, arithmetic)
                                            : encoding_error(ggml, call.result_type, sums)));
    return result;
}

}  // namespace

Operation add() {
    return {.checks = "ADD",
            .graph = R"(
    return result_type == in[0]->type ? ggml_add(ctx, in[0], in[1])
                                      : ggml_add_cast(ctx, in[0], in[1], result_type);)",
            .sweeps = {{Operands::exact, 6}},
            .make = make_add,
            .expect = expect_add,
            .applies = [](const Type& type) { return type.is_quantized(); },
            .adjust_swept = adjust_views};
}

}  // namespace quantgate::operations
