// Copies from F32, to F32 and within a type. All but those of integers are read with dimensions 1
// and 2 swapped.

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
        const Index within = i % (Index{shape.batches} * shape.rows);
        const Index row = i - within + within % shape.batches * shape.rows + within / shape.batches;
        append(result, values.col(row), tolerances.col(row));
    }
    return result;
}

Expectation expect_copy(Ggml& ggml, const KernelCall& call, Arithmetic arithmetic) {
    const MatrixXd values = decode(ggml, call.operands[0]);
    return permuted(call.spec.shape, values,
                    decoding_error(values, call.operands[0].type.block, arithmetic));
}

Expectation expect_store(Ggml& ggml, const KernelCall& call, Arithmetic arithmetic) {
    const MatrixXd values = decode(ggml, call.operands[0]);
    const MatrixXd errors = encoding_error(ggml, call.result_type, values);
    return permuted(call.spec.shape, values,
                    arithmetic == Arithmetic::eight_bit
                        ? 2 * envelope(errors, call.result_type.block)
                        : errors);
}

/// Variants 2 and 3 store F16 and BF16.
KernelCall make_store(const KernelSpec& spec, OperandMaker& maker, Random& random) {
    const Shape& shape = spec.shape;
    const Operand source = activations(
        random, spec, {maker.columns(shape), shape.rows, shape.batches, shape.sequences}, 0);
    return copy_to(maker.type(),
                   shape.variant < 2
                       ? source
                       : maker.encoded(half_type(shape.variant == 2 ? kF16 : kBf16), source));
}

void adjust_store_views(KernelSpec& spec, const Type& type) {
    adjust_views(spec, type);
    spec.shape.blocks = Nth{spec.seed}({1, 2});
    spec.shape.rows = std::min(spec.shape.rows, 5);
    spec.shape.variant = Nth{spec.seed}({0, 2, 3, 0});
}

KernelCall make_load(const KernelSpec& spec, OperandMaker& maker, Random& random) {
    return copy_to(f32_type(), maker.weights(random, spec));
}

KernelCall make_widen(const KernelSpec& spec, OperandMaker& maker, Random& random) {
    return copy_to(half_type(spec.seed % 2 == 0 ? kF16 : kBf16), maker.weights(random, spec));
}

KernelCall make_copy(const KernelSpec& spec, OperandMaker& maker, Random& random) {
    return copy_to(maker.type(), maker.weights(random, spec));
}

KernelCall make_integers(const KernelSpec& spec, OperandMaker& maker, Random& random) {
    const Shape& shape = spec.shape;
    const Extent extent{maker.columns(shape), shape.rows, shape.batches, 1};
    std::vector<float> values(count_of(extent));
    std::ranges::generate(values, [&] { return 100 * random.bell(); });
    return copy_to(f32_type(), plain(kF32, extent, values));
}

Expectation expect_integers(Ggml& ggml, const KernelCall& call, Arithmetic /*arithmetic*/) {
    const MatrixXd values = decode(ggml, call.operands[0]).cast<int>().cast<double>();
    Expectation result;
    append(result, values, MatrixXd::Zero(values.rows(), values.cols()));
    return result;
}

}  // namespace

Operation store() {
    return {
        .checks = "CPY",
        .graph = kPermutedCopy,
        .sweeps = {{Operands::ordinary, 6}, {Operands::ordinary, 8, "views", adjust_store_views}},
        .make = make_store,
        .expect = expect_store,
        .applies = [](const Type& type) { return type.has_plain_encoder; }};
}

Operation load() {
    return {"CPY",
            kPermutedCopy,
            {{Operands::exact, 6}, {Operands::exact, 6, "views", adjust_views}},
            make_load,
            expect_copy};
}

/// Both 16-bit formats hold every 8-bit float exactly. Types with blocks copy only to F32.
Operation widen() {
    return {.checks = "CPY",
            .graph = kPermutedCopy,
            .sweeps = {{Operands::exact, 6}},
            .make = make_widen,
            .expect = expect_copy,
            .applies = [](const Type& type) { return type.bytes == 1 && type.block == 1; }};
}

/// These copies share their dispatch with those that quantize.
Operation integers() {
    return {.checks = "CPY",
            .graph = "return ggml_cast(ctx, ggml_cast(ctx, in[0], GGML_TYPE_I32), GGML_TYPE_F32);",
            .sweeps = {{Operands::exact, 4, "exact", [](KernelSpec&, const Type&) {}}},
            .make = make_integers,
            .expect = expect_integers,
            .needs = kSinceDecember2026,
            .applies = [](const Type& type) { return type.id == kF32; }};
}

Operation copy() {
    return {"CPY DUP",
            kPermutedCopy,
            {{Operands::exact, 6}, {Operands::exact, 6, "views", adjust_views}},
            make_copy,
            expect_copy};
}

}  // namespace quantgate::operations
