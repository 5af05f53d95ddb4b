// Rows of a table by their ids, as for token embeddings.

#include <algorithm>

#include "quant/operations/reference.h"

namespace quantgate::operations {
namespace {

KernelCall make_gather(const KernelSpec& spec, OperandMaker& maker, Random& random) {
    const Shape& shape = spec.shape;
    const Operand table = maker.weights(random, spec);
    std::vector<int32_t> ids(int64_t{shape.tokens} * shape.batches * shape.sequences);
    std::ranges::generate(ids, [&] { return random.between(0, shape.rows - 1); });
    Operand chosen = plain(kI32, {shape.tokens, shape.batches, shape.sequences, 1}, ids);
    chosen.layout = shape.layout(1);
    return {.operands = {table, chosen}, .result_count = table.extent[0] * std::ssize(ids)};
}

Expectation expect_gather(Ggml& ggml, const KernelCall& call, Arithmetic arithmetic) {
    const Shape& shape = call.spec.shape;
    const MatrixXd values = decode(ggml, call.operands[0]);
    const MatrixXd tolerances = decoding_error(values, call.operands[0].type.block, arithmetic);
    Expectation result;
    for (Index i = 0; i < count_of(call.operands[1].extent); ++i) {
        const Index row = i / shape.tokens * shape.rows + id_at(call.operands[1], i);
        append(result, values.col(row), tolerances.col(row));
    }
    return result;
}

/// A table of many rows, a long prompt, and a model's width.
void adjust_gather_production(KernelSpec& spec, const Type& type) {
    const Nth nth{spec.seed};
    spec.shape = {.blocks = blocks_for(nth({32, 32, 4096}), type),
                  .rows = nth({type.block > 64 ? 8200 : 66000, 300, 20}),
                  .tokens = nth({200, 2048, 5}),
                  .threads = 2};
}

}  // namespace

Operation gather() {
    return {.checks = "GET_ROWS",
            .graph = "return ggml_get_rows(ctx, in[0], in[1]);",
            .sweeps = {{Operands::exact, 8},
                       {Operands::exact, 6, "views", adjust_views},
                       {Operands::exact, 3, "production", adjust_gather_production}},
            .make = make_gather,
            .expect = expect_gather};
}

}  // namespace quantgate::operations
