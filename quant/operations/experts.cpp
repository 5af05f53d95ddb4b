// Each token's activations times the matrices of the experts that it names.

#include <algorithm>
#include <numeric>

#include "quant/operations/reference.h"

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
        }
    }
    return plain(kI32, {used, spec.shape.tokens, 1, 1}, ids);
}

KernelCall make_experts(const KernelSpec& spec, OperandMaker& maker, Random& random) {
    const Shape& shape = spec.shape;
    const int used = std::min(shape.group, shape.batches);
    // Up and gate projections share a token's row among its experts; down projections do not.
    const Extent inputs{maker.columns(shape), spec.seed % 2 == 0 ? 1 : used, shape.tokens, 1};
    return {.operands = {maker.weights(random, spec), activations(random, spec.operands, inputs),
                         expert_ids(random, spec, used)},
            .result_count = int64_t{shape.rows} * shape.tokens * used};
}

Expectation expect_experts(Ggml& ggml, const KernelCall& call, Arithmetic arithmetic) {
    const Factors factors(ggml, call, arithmetic);
    const Index used = call.operands[2].extent[0];
    Expectation result;
    for (Index i = 0; i < used * call.spec.shape.tokens; ++i) {
        append_product(result, factors, id_at(call.operands[2], i),
                       call.operands[1].extent[1] == 1 ? i / used : i);
    }
    return result;
}

void adjust_experts(KernelSpec& spec, const Type& /*type*/) {
    const Nth nth{spec.seed};
    spec.shape.batches = nth({4, 2, 8, 3, 5});
    spec.shape.group = spec.operands == Operands::repeated ? nth({2, 4, 3}) : nth({2, 1, 4, 2});
    spec.shape.rows = std::min(spec.shape.rows, 48);
}

}  // namespace

Operation experts() {
    return {.graph = "return ggml_mul_mat_id(ctx, in[0], in[1], in[2]);",
            .sweeps = {{Operands::exact, 18}, {Operands::repeated, 8}},
            .make = make_experts,
            .expect = expect_experts,
            .repacks = true,
            .adjust_swept = adjust_experts};
}

}  // namespace quantgate::operations
