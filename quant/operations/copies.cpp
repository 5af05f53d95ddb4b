// Copies from F32, to F32 and within a type, each read with dimensions 1 and 2 swapped.

#include "quant/operations/reference.h"

namespace quantgate::operations {
namespace {

constexpr const char* kPermutedCopy = R"(
    struct ggml_tensor* source = ggml_permute(ctx, in[0], 0, 2, 1, 3);
    return ggml_cpy(ctx, source, ggml_new_tensor(ctx, result_type, 4, source->ne));)";

KernelCall copy_to(const Type& type, const Operand& source) {
    return {.operands = {source}, .result_type = type, .result_count = count_of(source.extent)};
}

Expectation permuted(const Shape& shape, const MatrixXd& values, const MatrixXd& tolerances) {
    Expectation result;
    for (Index i = 0; i < values.cols(); ++i) {
        const Index row = i % shape.batches * shape.rows + i / shape.batches;
        append(result, values.col(row), tolerances.col(row));
    }
    return result;
}

Expectation expect_copy(Ggml& ggml, const KernelCall& call, Arithmetic arithmetic) {
    const MatrixXd values = decode(ggml, call.operands[0]);
    return permuted(call.spec.shape, values,
                    decoding_error(values, call.operands[0].type.block, arithmetic));
}

/// As close as the scalar encoder comes. At a tie either neighbour is, but for the rounding of the
/// fp16 scale.
Expectation expect_store(Ggml& ggml, const KernelCall& call, Arithmetic /*arithmetic*/) {
    const MatrixXd values = decode(ggml, call.operands[0]);
    const Eigen::MatrixXf floats = values.cast<float>();
    const Operand encoded{
        call.result_type, call.operands[0].extent,
        ggml.encode(call.result_type, {floats.data(), static_cast<size_t>(floats.size())})};
    return permuted(call.spec.shape, values,
                    (decode(ggml, encoded) - values).cwiseAbs() +
                        envelope(values, call.result_type.block) * 4 * kHalf);
}

KernelCall make_store(const KernelSpec& spec, OperandMaker& maker, Random& random) {
    const Extent extent{maker.columns(spec.shape), spec.shape.rows, spec.shape.batches, 1};
    return copy_to(maker.type(), activations(random, spec.operands, extent));
}

KernelCall make_load(const KernelSpec& spec, OperandMaker& maker, Random& random) {
    return copy_to(f32_type(), maker.weights(random, spec));
}

KernelCall make_copy(const KernelSpec& spec, OperandMaker& maker, Random& random) {
    return copy_to(maker.type(), maker.weights(random, spec));
}

}  // namespace

Operation store() {
    return {.graph = kPermutedCopy,
            .sweeps = {{Operands::ordinary, 6}},
            .make = make_store,
            .expect = expect_store,
            .applies = [](const Type& type) { return type.has_plain_encoder; }};
}

Operation load() {
    return {kPermutedCopy, {{Operands::exact, 6}}, make_load, expect_copy};
}

Operation copy() {
    return {kPermutedCopy, {{Operands::exact, 6}}, make_copy, expect_copy};
}

}  // namespace quantgate::operations
