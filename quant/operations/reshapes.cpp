// Copies that change the shape: into a part of a larger tensor, and into one flat matrix.

#include "quant/operations/reference.h"

namespace quantgate::operations {
namespace {

/// An odd variant reshapes. Variants 2 and 3 decode, and 4 and 5 encode a type without blocks.
KernelCall make_window(const KernelSpec& spec, OperandMaker& maker, Random& random) {
    KernelSpec whole = spec;
    const Shape& shape = spec.shape;
    whole.shape.batches *= shape.group;
    const int64_t columns = maker.columns(shape);
    const int64_t gap = std::max<int64_t>(maker.type().block, 32);
    const Extent from{columns, shape.rows, whole.shape.batches, shape.sequences};
    Extent to = shape.variant % 2 == 0
                    ? from
                    : Extent{columns * shape.group, shape.sequences, shape.batches, shape.rows};
    to[0] += gap;
    const bool encodes = shape.variant / 2 == 2 && maker.type().block == 1;
    const Operand source =
        encodes ? activations(random, spec, from, 0) : maker.weights(random, whole);
    const Operand target = shape.variant / 2 == 1 ? activations(random, Operands::exact, to)
                                                  : maker.draw(random, Operands::exact, to);
    return {.operands = {source, target},
            .result_type = target.type,
            .result_count = count_of(to),
            .parameters = {static_cast<float>(to[0] - gap)}};
}

Expectation expect_window(Ggml& ggml, const KernelCall& call, Arithmetic arithmetic) {
    const Type& from = call.operands[0].type;
    const MatrixXd source = decode(ggml, call.operands[0]);
    const MatrixXd errors = from.id == kF32 && call.result_type.id != kF32
                                ? encoding_error(ggml, call.result_type, source)
                                : decoding_error(source, from.block, arithmetic);
    MatrixXd values = decode(ggml, call.operands[1]);
    MatrixXd tolerances = MatrixXd::Zero(values.rows(), values.cols());
    const auto width = static_cast<Index>(call.parameters[0]);
    values.topRows(width) = source.reshaped(width, values.cols());
    tolerances.topRows(width) = errors.reshaped(width, values.cols());
    Expectation result;
    append(result, values, tolerances);
    return result;
}

void adjust_window(KernelSpec& spec, const Type& type) {
    adjust_views(spec, type);
    const Nth nth{spec.seed};
    spec.shape.blocks = nth({1, 2, 1, 3, 2});
    spec.shape.rows = nth({5, 7, 3, 8, 4});
    spec.shape.group = nth({2, 2, 3, 3, 2});
    spec.shape.threads = nth({3, 2, 1, 2, 4});
    spec.shape.variant = nth({0, 1, 2, 3, 4, 5, 1});
}

/// A type without blocks is transposed first in variants 1 and 2, and decoded in the second.
KernelCall make_flatten(const KernelSpec& spec, OperandMaker& maker, Random& random) {
    const int variant = maker.type().block == 1 ? spec.shape.variant : 0;
    const Operand source = maker.weights(random, spec);
    return {.operands = {source},
            .result_type = variant == 2 ? f32_type() : maker.type(),
            .result_count = count_of(source.extent),
            .parameters = {static_cast<float>(variant)}};
}

Expectation expect_flatten(Ggml& ggml, const KernelCall& call, Arithmetic arithmetic) {
    const MatrixXd values = decode(ggml, call.operands[0]);
    const Index rows = call.spec.shape.rows;
    Expectation result;
    for (Index first = 0; first < values.cols(); first += rows) {
        MatrixXd matrix = values.middleCols(first, rows);
        if (call.parameters[0] > 0) {
            matrix.transposeInPlace();
        }
        append(result, matrix, decoding_error(matrix, 1, arithmetic));
    }
    return result;
}

/// Rows of blocks are overrun 32 times over in released builds. So one type stands for them all, in
/// a shape that keeps this within the guard.
void adjust_flatten(KernelSpec& spec, const Type& type) {
    adjust_views(spec, type);
    spec.shape.variant = Nth{spec.seed / 3}({0, 1, 2});
    if (type.block > 1) {
        spec.shape = {.rows = 2, .batches = 2, .layouts = 1 + static_cast<int>(spec.seed % 2)};
    }
}

}  // namespace

Operation window() {
    return {.checks = "CPY",
            .graph = R"(
    const int64_t* ne = in[1]->ne;
    const size_t* nb = in[1]->nb;
    return ggml_cpy(ctx, in[0], ggml_view_4d(ctx, in[1], (int64_t)parameters[0], ne[1], ne[2],
                                             ne[3], nb[1], nb[2], nb[3], 0));)",
            .sweeps = {{Operands::exact, 14, "views", adjust_window}},
            .make = make_window,
            .expect = expect_window,
            .needs = kSinceAugust2025};
}

Operation flatten() {
    return {.checks = "CONT",
            .graph = R"(
    struct ggml_tensor* source = parameters[0] > 0 ? ggml_transpose(ctx, in[0]) : in[0];
    if (parameters[0] == 2) return ggml_cast(ctx, source, result_type);
    const int64_t* ne = source->ne;
    return ggml_cont_2d(ctx, source, ne[0] * ne[1], ne[2] * ne[3]);)",
            .sweeps = {{Operands::exact, 9, "views", adjust_flatten}},
            .make = make_flatten,
            .expect = expect_flatten,
            .applies = [](const Type& type) { return type.block == 1 || type.id == kQ80; }};
}

}  // namespace quantgate::operations
