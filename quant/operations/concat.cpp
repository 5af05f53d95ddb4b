// Two tensors of the type, joined along the dimension that the variant names.

#include "quant/operations/reference.h"

namespace quantgate::operations {
namespace {

KernelCall make_concat(const KernelSpec& spec, OperandMaker& maker, Random& random) {
    const int dimension = spec.shape.variant % 4;
    const Operand first = maker.weights(random, spec);
    Extent extent = first.extent;
    extent.at(dimension) = int64_t{spec.shape.group} * (dimension == 0 ? maker.columns({}) : 1);
    Operand second = maker.draw(random, spec.operands, extent);
    second.layout = spec.shape.layout(1);
    return {.operands = {first, second},
            .result_type = maker.type(),
            .result_count = count_of(first.extent) + count_of(extent),
            .parameters = {static_cast<float>(dimension)}};
}

/// The two take turns, each with all that it has up to that dimension.
Expectation expect_concat(Ggml& ggml, const KernelCall& call, Arithmetic /*arithmetic*/) {
    Index turns = 1;
    for (auto above = static_cast<size_t>(call.parameters[0]) + 1; above < 4; ++above) {
        turns *= call.operands[0].extent.at(above);
    }
    MatrixXd values(call.result_count / turns, turns);
    values << decode(ggml, call.operands[0]).reshaped(Eigen::AutoSize, turns),
        decode(ggml, call.operands[1]).reshaped(Eigen::AutoSize, turns);
    Expectation result;
    append(result, values, MatrixXd::Zero(values.rows(), turns));
    return result;
}

void adjust_concat(KernelSpec& spec, const Type& type) {
    adjust_views(spec, type);
    spec.shape.variant = Nth{spec.seed}({0, 1, 2, 3, 1});
    spec.shape.group = Nth{spec.seed}({2, 3, 1});
}

}  // namespace

Operation concat() {
    return {.checks = "CONCAT",
            .graph = "return ggml_concat(ctx, in[0], in[1], (int)parameters[0]);",
            .sweeps = {{Operands::exact, 10}},
            .make = make_concat,
            .expect = expect_concat,
            .needs = kSinceDecember2026,
            .applies = [](const Type& type) { return type.is_quantized(); },
            .adjust_swept = adjust_concat};
}

}  // namespace quantgate::operations
