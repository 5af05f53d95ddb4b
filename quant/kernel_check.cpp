#include "quant/kernel_check.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include <fmt/format.h>

#include "quant/poison.h"

namespace quantgate {
namespace {

void compare(std::span<const float> result, const Expectation& expected, KernelFigures& figures) {
    for (size_t i = 0; i < result.size() && !figures.fault; ++i) {
        const double error = std::abs(result[i] - expected.values[i]);
        if (error <= expected.tolerances[i]) {
            const double used = error > 0 ? error / expected.tolerances[i] : 0;
            figures.tolerance_used = std::max(figures.tolerance_used, used);
            continue;
        }
        const char* cause = std::bit_cast<int32_t>(result[i]) == -1 ? "unwritten result"
                            : std::isfinite(result[i])              ? "wrong result"
                                                                    : "non-finite value";
        figures.fault = {cause, fmt::format("value {} is {:.7g}, not {:.7g} ± {:.2g}", i, result[i],
                                            expected.values[i], expected.tolerances[i])};
    }
}

}  // namespace

KernelFigures check_kernel(Ggml& ggml, const KernelCall& call, Arithmetic arithmetic) {
    std::vector<OperandView> operands;
    for (const Operand& operand : call.operands) {
        operands.push_back({operand.type.id, operand.extent, operand.data});
    }
    Graph graph = call.graph;
    graph.operands = operands;

    KernelFigures figures;
    figures.result.resize(call.result_type.size_of(call.result_count));
    poison_heap(0xff);  // work buffers come from there
    const Computed state = ggml.compute(graph, figures.result);
    if (state == Computed::unsupported) {
        return {.supported = false};
    }
    if (state == Computed::overran) {
        return {.fault = Fault{"overrun", "the kernel wrote past its result"}};
    }
    std::vector<float> result(call.result_count);
    ggml.decode(call.result_type, figures.result.data(), result);
    compare(result, expect(ggml, call, arithmetic), figures);

    std::vector<char> again(figures.result.size());
    poison_heap(0);
    ggml.compute(graph, again);
    if (!figures.fault && again != figures.result) {
        figures.fault = {"nondeterminism", "the same call gave two results"};
    }
    return figures;
}

}  // namespace quantgate
