// Rows of a table by their ids, as for token embeddings.

#include <algorithm>

#include "quant/operations/reference.h"

namespace quantgate::operations {
namespace {

KernelCall make_gather(const KernelSpec& spec, OperandMaker& maker, Random& random) {
    const Shape& shape = spec.shape;
    const Operand table = maker.weights(random, spec);
    std::vector<int32_t> ids(int64_t{shape.tokens} * shape.batches);
    std::ranges::generate(ids, [&] { return random.between(0, shape.rows - 1); });
    return {.operands = {table, plain(kI32, {shape.tokens, shape.batches, 1, 1}, ids)},
            .result_count = table.extent[0] * std::ssize(ids)};
}

Expectation expect_gather(Ggml& ggml, const KernelCall& call, Arithmetic arithmetic) {
    const Shape& shape = call.spec.shape;
    const MatrixXd values = decode(ggml, call.operands[0]);
    const MatrixXd tolerances = decoding_error(values, call.operands[0].type.block, arithmetic);
    Expectation result;
    for (Index i = 0; i < Index{shape.batches} * shape.tokens; ++i) {
        const Index row = i / shape.tokens * shape.rows + id_at(call.operands[1], i);
        append(result, values.col(row), tolerances.col(row));
    }
    return result;
}

}  // namespace

Operation gather() {
    return {.graph = "return ggml_get_rows(ctx, in[0], in[1]);",
            .sweeps = {{Operands::exact, 8}},
            .make = make_gather,
            .expect = expect_gather};
}

}  // namespace quantgate::operations
