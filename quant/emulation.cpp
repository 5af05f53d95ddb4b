#include "quant/emulation.h"

#include <algorithm>

#include "quant/operations/operation.h"

namespace quantgate {
namespace {

/// In multiplications of quantized values, of which qemu does some hundred million a second.
constexpr double kBudget = 1e7;

/// qemu computes floats in software, so one of them costs as much as so many integers.
constexpr double kFloatCost = 10;

double cost_of(const KernelSpec& spec, const Type& type) {
    const Shape& shape = spec.shape;
    const Operation& operation = operation_named(spec.operation);
    const std::string_view checks = operation.checks;
    const double columns =
        static_cast<double>(shape.blocks * std::max<int64_t>(type.block, 32)) + shape.tail;
    const double weights = columns * shape.rows * shape.batches * shape.sequences;
    if (checks == "GET_ROWS" || checks == "SET_ROWS") {
        return weights / shape.rows * shape.tokens * kFloatCost + weights / kFloatCost;
    }
    if (!operation.sums) {
        return weights * kFloatCost * (checks == "OUT_PROD" ? shape.tokens : 1);
    }
    const double products =
        weights * shape.tokens * shape.group / (checks == "MUL_MAT_ID" ? shape.batches : 1);
    const double activations = products / shape.rows;
    return weights + activations * kFloatCost +
           products * (type.block == 1 || !operation.repacks ? kFloatCost : 1);
}

}  // namespace

std::vector<int64_t> beyond_emulation(const std::vector<KernelSpec>& calls, const Type& type,
                                      double pace) {
    std::vector<std::pair<double, int64_t>> costs;
    costs.reserve(calls.size());
    for (const KernelSpec& call : calls) {
        costs.emplace_back(cost_of(call, type), costs.size());
    }
    std::ranges::sort(costs);
    std::vector<int64_t> beyond;
    double spent = 0;
    for (const auto& [cost, number] : costs) {
        if (spent > 0 && spent + cost > pace * kBudget) {
            beyond.push_back(number);
        }
        spent += cost;
    }
    return beyond;
}

}  // namespace quantgate
