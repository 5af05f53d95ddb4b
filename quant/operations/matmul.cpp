// Weight matrices times activations, with broadcast batches and sequences.

#include <utility>

#include "quant/operations/products.h"

namespace quantgate::operations {
namespace {

KernelCall make_matmul(const KernelSpec& spec, OperandMaker& maker, Random& random) {
    const Shape& shape = spec.shape;
    KernelSpec of_weights = spec;
    if (shape.variant % 2 == 1) {  // sequences share their weights
        of_weights.shape.sequences = shape.sequences % 2 == 0 ? shape.sequences / 2 : 1;
    }
    const Extent inputs{maker.columns(shape), shape.tokens, int64_t{shape.batches} * shape.group,
                        shape.sequences};
    return {.operands = {maker.weights(random, of_weights), activations(random, spec, inputs, 1)},
            .result_count = count_of(inputs) / inputs[0] * shape.rows};
}

Expectation expect_matmul(Ggml& ggml, const KernelCall& call, Arithmetic arithmetic) {
    const Shape& shape = call.spec.shape;
    const Index sharing = shape.sequences / call.operands[0].extent[3];
    Products products(ggml, call, arithmetic);
    Expectation result;
    for (Index row = 0; row < call.result_count / shape.rows; ++row) {
        const Index matrix = row / shape.tokens / shape.group;
        products.append(
            result, matrix / shape.batches / sharing * shape.batches + matrix % shape.batches, row);
    }
    return result;
}

/// Only single matrices are repacked.
void adjust_matmul(KernelSpec& spec, const Type& /*type*/) {
    if (spec.repack) {
        spec.shape.group *= spec.shape.sequences;
        spec.shape.batches = spec.shape.sequences = 1;
    }
}

void adjust_matmul_views(KernelSpec& spec, const Type& type) {
    adjust_views(spec, type);
    spec.shape.group = Nth{spec.seed}({2, 1, 1, 3, 2, 1, 2});
    spec.shape.distinct = 61;
    adjust_matmul(spec, type);
}

/// One token on many threads, as in generation. With more tokens, sgemm takes most types over.
void adjust_matmul_threads(KernelSpec& spec, const Type& /*type*/) {
    const Nth nth{spec.seed};
    spec.shape = {.rows = nth({160, 33, 2056, 7}), .threads = nth({7, 19, 6, 16}), .distinct = 37};
}

/// Rows and tokens each take every edge, paired in two ways. Then the length of a row takes them.
void adjust_matmul_edges(KernelSpec& spec, const Type& type) {
    const uint64_t n = spec.seed;
    Shape& shape = spec.shape;
    shape.batches = shape.group = 1;
    shape.distinct = 37;
    if (n < 2 * kEdges) {
        shape.blocks = type.block > 64 ? Nth{n}({1, 1, 2, 1}) : Nth{n}({1, 2, 5, 3, 4, 8, 1});
        shape.rows = nth_edge(n);
        shape.tokens = nth_edge(n < kEdges ? 7 * n + 11 : 11 * n + 3);
        shape.threads = Nth{n}({1, 2, 1, 3, 1, 2, 7});
    } else {
        const int values = type.block > 1 ? 32 * nth_edge(n) : nth_edge(n + 9);
        shape.blocks = blocks_for(values, type);
        shape.tail = values % 32;
    }
}

void adjust_matmul_production(KernelSpec& spec, const Type& type) {
    struct Sizes {
        int columns, rows, tokens, threads;
    };
    constexpr std::array<Sizes, 12> kSizes = {{{4096, 1024, 1, 2},
                                               {14336, 128, 1, 4},
                                               {14336, 48, 9, 2},
                                               {2880, 2880, 2, 3},
                                               {256, 14336, 8, 2},
                                               {4096, 128, 16, 8},
                                               {4096, 128, 67, 2},
                                               {14336, 32, 36, 1},
                                               {256, 128, 2048, 2},
                                               {512, 512, 512, 1},
                                               {256, 1040, 515, 2},
                                               {256, 4096, 260, 4}}};
    const auto [columns, rows, tokens, threads] = kSizes.at(spec.seed);
    spec.shape = {.blocks = blocks_for(columns, type),
                  .rows = rows,
                  .tokens = tokens,
                  .threads = threads,
                  .distinct = 23};
}

/// F16 and BF16 activations against every type, whole and as a part of a larger cast.
void adjust_matmul_halves(KernelSpec& spec, const Type& /*type*/) {
    const Nth nth{spec.seed};
    spec.shape.variant = nth({2, 4});
    spec.shape.layouts = nth({0, 0, 0, 0, 3});
    spec.shape.distinct = 37;
}

/// The format that the CPU's dot products want for the activations of these weights. From variant 2
/// on, it is F16 or BF16.
int activation_type(const Type& type, int variant) {
    if (variant >= 2) {
        return variant < 4 ? kF16 : kBf16;
    }
    if (type.block == 1) {
        return type.id == kF16 || type.id == kBf16 ? type.id : variant % 2 == 0 ? kF16 : kBf16;
    }
    return type.block == 256 ? kQ8K : type.id == kQ41 || type.id == kQ51 ? kQ81 : kQ80;
}

/// The activations are cast first. With a layout, the product gets a part of a larger cast. That is
/// never interleaved, as released builds then read stray memory, with other symptoms each time.
KernelCall make_cast_matmul(const KernelSpec& spec, OperandMaker& maker, Random& random) {
    KernelCall call = make_matmul(spec, maker, random);
    const bool part = std::exchange(call.operands[1].layout, {}) != Layout::contiguous;
    call.parameters = {static_cast<float>(activation_type(maker.type(), spec.shape.variant)),
                       part ? 1.0F : 0.0F};
    call.remark = part ? " with the second a part of a larger cast" : "";
    return call;
}

}  // namespace

Operation matmul() {
    return {.checks = "MUL_MAT",
            .graph = "return ggml_mul_mat(ctx, in[0], in[1]);",
            .sweeps = {{Operands::exact, 48},
                       {Operands::ordinary, 10},
                       {Operands::extreme, 10},
                       {Operands::large, 6},
                       {Operands::exact, 27, "views", adjust_matmul_views},
                       {Operands::exact, 2 * kEdges + 21, "edges", adjust_matmul_edges},
                       {Operands::exact, 12, "production", adjust_matmul_production},
                       {Operands::exact, 4, "threads", adjust_matmul_threads}},
            .make = make_matmul,
            .expect = expect_matmul,
            .repacks = true,
            .sums = true,
            .adjust_swept = adjust_matmul};
}

Operation cast_matmul() {
    return {.checks = "MUL_MAT",
            .graph = R"(
    const enum ggml_type type = (enum ggml_type)(int)parameters[0];
    if (parameters[1] == 0) return ggml_mul_mat(ctx, in[0], ggml_cast(ctx, in[1], type));
    struct ggml_tensor* cast = ggml_cast(ctx, ggml_pad(ctx, in[1], 256, 1, 0, 0), type);
    const int64_t* ne = in[1]->ne;
    return ggml_mul_mat(ctx, in[0], ggml_view_4d(ctx, cast, ne[0], ne[1], ne[2], ne[3],
                                                 cast->nb[1], cast->nb[2], cast->nb[3], 0));)",
            .sweeps = {{Operands::exact, 9, "views", adjust_matmul_views},
                       {Operands::exact, 14, "halves", adjust_matmul_halves, kSinceDecember2026}},
            .make = make_cast_matmul,
            .expect = expect_matmul,
            .needs = kSinceAugust2025,
            .sums = true};
}

}  // namespace quantgate::operations
