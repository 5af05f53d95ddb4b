// Each token's activations times the matrices of the experts that it names.

#include <algorithm>
#include <numeric>

#include "quant/operations/products.h"

namespace quantgate::operations {
namespace {

Operand expert_ids(Random& random, const KernelSpec& spec, int used) {
    std::vector<int32_t> ids;
    std::vector<int32_t> experts(spec.shape.batches);
    for (int token = 0; token < spec.shape.tokens; ++token) {
        std::iota(experts.begin(), experts.end(), 0);
        const bool skewed = spec.shape.variant == 1 && !random.one_in(16);
        for (int slot = 0; slot < used; ++slot) {
            if (!skewed) {
                std::swap(experts[slot], experts[random.between(slot, spec.shape.batches - 1)]);
            }
            ids.push_back(experts[spec.operands == Operands::repeated ? 0 : slot]);
            if (spec.operands == Operands::skipped && random.one_in(3)) {
                ids.back() = -1;
            }
        }
    }
    Operand operand = plain(kI32, {used, spec.shape.tokens, 1, 1}, ids);
    // In a model, they are the start of each row of all experts in their order of merit.
    operand.layout = spec.shape.layouts > 0 ? Layout::padded : Layout::contiguous;
    return operand;
}

KernelCall make_experts(const KernelSpec& spec, OperandMaker& maker, Random& random) {
    const Shape& shape = spec.shape;
    const int used = std::min(shape.group, shape.batches);
    // Up and gate projections share a token's row among its experts; down projections do not.
    const Extent inputs{maker.columns(shape), spec.seed % 2 == 0 ? 1 : used, shape.tokens, 1};
    return {.operands = {maker.weights(random, spec), activations(random, spec, inputs, 1),
                         expert_ids(random, spec, used)},
            .result_count = int64_t{shape.rows} * shape.tokens * used};
}

Expectation expect_experts(Ggml& ggml, const KernelCall& call, Arithmetic arithmetic) {
    Products products(ggml, call, arithmetic);
    const Index used = call.operands[2].extent[0];
    Expectation result;
    for (Index i = 0; i < used * call.spec.shape.tokens; ++i) {
        if (const Index expert = id_at(call.operands[2], i); expert >= 0) {
            products.append(result, expert, call.operands[1].extent[1] == 1 ? i / used : i);
        } else {
            const MatrixXd zeros = MatrixXd::Zero(call.spec.shape.rows, 1);
            append(result, zeros, zeros);
        }
    }
    return result;
}

void adjust_experts(KernelSpec& spec, const Type& /*type*/) {
    const Nth nth{spec.seed};
    spec.shape.batches = nth({4, 2, 8, 3, 5});
    spec.shape.group = spec.operands == Operands::repeated ? nth({2, 4, 3}) : nth({2, 1, 4, 2});
    spec.shape.rows = std::min(spec.shape.rows, 48);
}

void adjust_experts_views(KernelSpec& spec, const Type& type) {
    adjust_views(spec, type);
    adjust_experts(spec, type);
    spec.shape.sequences = 1;
    spec.shape.distinct = 61;
}

/// Skewed ids send nearly all tokens to the same experts.
void adjust_experts_production(KernelSpec& spec, const Type& type) {
    struct Sizes {
        int columns, rows, tokens, experts, used, threads, skewed;
    };
    constexpr std::array<Sizes, 10> kSizes = {{{256, 32, 1, 256, 8, 2, 0},
                                               {256, 16, 512, 256, 8, 3, 0},
                                               {256, 65, 129, 128, 6, 2, 1},
                                               {2880, 128, 4, 8, 4, 2, 0},
                                               {4096, 80, 12, 3, 2, 3, 1},
                                               {14336, 24, 20, 2, 2, 1, 1},
                                               {256, 24, 2048, 8, 2, 2, 0},
                                               {512, 193, 300, 3, 1, 2, 1},
                                               {256, 2880, 3, 4, 2, 5, 1},
                                               {256, 512, 35, 5, 3, 4, 0}}};
    const auto [columns, rows, tokens, experts, used, threads, skewed] = kSizes.at(spec.seed);
    spec.shape = {.blocks = blocks_for(columns, type),
                  .rows = rows,
                  .tokens = tokens,
                  .batches = experts,
                  .group = used,
                  .threads = threads,
                  .variant = skewed,
                  .distinct = 23};
}

/// Every token names both experts, so each has exactly an edge's number of rows.
void adjust_experts_edges(KernelSpec& spec, const Type& /*type*/) {
    spec.shape = {.rows = nth_edge(kEdges - 1 - spec.seed * 7 % kEdges),
                  .tokens = nth_edge(spec.seed),
                  .batches = 2,
                  .group = 2,
                  .threads = Nth{spec.seed}({1, 2, 3, 2}),
                  .distinct = 37};
}

}  // namespace

Operation experts() {
    return {.checks = "MUL_MAT_ID",
            .graph = "return ggml_mul_mat_id(ctx, in[0], in[1], in[2]);",
            .sweeps = {{Operands::exact, 18},
                       {Operands::repeated, 8},
                       {.operands = Operands::skipped, .calls = 6, .needs = "an id of -1 skips"},
                       {Operands::exact, 18, "views", adjust_experts_views},
                       {Operands::exact, kEdges, "edges", adjust_experts_edges},
                       {Operands::exact, 10, "production", adjust_experts_production}},
            .make = make_experts,
            .expect = expect_experts,
            .repacks = true,
            .sums = true,
            .adjust_swept = adjust_experts};
}

}  // namespace quantgate::operations
