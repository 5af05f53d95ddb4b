#include <algorithm>

#include "base/error.h"
#include "quant/operations/operation.h"

#define QUANTGATE_EACH_OPERATION(ENTRY) \
    ENTRY(matmul)                       \
    ENTRY(experts)                      \
    ENTRY(gather)                       \
    ENTRY(store)                        \
    ENTRY(load)                         \
    ENTRY(copy)                         \
    ENTRY(attention)                    \
    ENTRY(sinks)                        \
    ENTRY(attention_rows)               \
    ENTRY(cast_matmul)                  \
    ENTRY(scatter)                      \
    ENTRY(scatter_half)                 \
    ENTRY(window)                       \
    ENTRY(flatten)                      \
    ENTRY(concat)                       \
    ENTRY(add)                          \
    ENTRY(outer)                        \
    ENTRY(indexer)                      \
    ENTRY(widen)                        \
    ENTRY(integers)                     \
    ENTRY(gated)                        \
    ENTRY(gated_experts)

namespace quantgate {

namespace operations {
#define QUANTGATE_DECLARE(function) Operation function();
QUANTGATE_EACH_OPERATION(QUANTGATE_DECLARE)
}  // namespace operations

const std::vector<Operation>& kernel_operations() {
    static const std::vector<Operation> table = [] {
        std::vector<Operation> all;
#define QUANTGATE_ADD(function) all.emplace_back(operations::function()).name = #function;
        QUANTGATE_EACH_OPERATION(QUANTGATE_ADD)
        return all;
    }();
    return table;
}

const Operation& operation_named(const std::string& name) {
    const auto found = std::ranges::find(kernel_operations(), name, &Operation::name);
    if (found == kernel_operations().end()) {
        throw Error("there is no kernel operation '{}'", name);
    }
    return *found;
}

KernelCall make_call(const KernelSpec& spec, OperandMaker& maker) {
    Random random(spec.seed);
    KernelCall call = operation_named(spec.operation).make(spec, maker, random);
    call.spec = spec;
    return call;
}

}  // namespace quantgate
