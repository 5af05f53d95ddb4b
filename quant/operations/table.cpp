#include <algorithm>

#include "base/error.h"
#include "quant/operations/operation.h"

// The search draws from this order, so add at the end, or stored seeds give other trials.
#define QUANTGATE_EACH_OPERATION(ENTRY) \
    ENTRY(matmul)                       \
    ENTRY(experts)                      \
    ENTRY(gather)                       \
    ENTRY(store)                        \
    ENTRY(load)                         \
    ENTRY(copy)                         \
    ENTRY(attention)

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
