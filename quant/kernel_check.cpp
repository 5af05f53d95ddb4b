#include "quant/kernel_check.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include <fmt/format.h>

namespace quantgate {
namespace {

void compare(std::span<const float> result, const Expectation& expected, KernelFigures& figures) {
    for (size_t i = 0; i < result.size(); ++i) {
        const double error = std::abs(result[i] - expected.values[i]);
        if (error <= expected.tolerances[i]) {
            const double used = error > 0 ? error / expected.tolerances[i] : 0;
            figures.tolerance_used = std::max(figures.tolerance_used, used);
            continue;
        }
        const char* cause = std::bit_cast<int32_t>(result[i]) == -1 ? "unwritten result"
                            : std::isfinite(result[i])              ? "wrong result"
                                                                    : kNonFinite;
        if (std::ranges::count(figures.faults, cause, &Fault::cause) == 0) {
            figures.faults.push_back(
                {cause, fmt::format("value {} is {:.7g}, not {:.7g} ± {:.2g}", i, result[i],
                                    expected.values[i], expected.tolerances[i])});
        }
    }
}

Computed compute_again(Ggml& ggml, const Graph& graph) try {
    return ggml.compute(graph);
} catch (const BuildFailure& failure) {
    if (!graph.fenced || failure.fault.signal != kSegmentationFault) {
        throw;
    }
    throw BuildFailure(
        {kOverread, "only with an unreadable page behind each operand, " + failure.fault.detail});
}

}  // namespace

KernelFigures check_kernel(Ggml& ggml, const KernelCall& call, Arithmetic arithmetic) {
    Graph graph{.operation = call.spec.operation,
                .parameters = call.parameters,
                .result_type = call.result_type.id,
                .threads = call.spec.shape.threads,
                .repack = call.spec.repack,
                .heap_fill = 0xff};
    std::list<Storage> storages;
    for (const Operand& operand : call.operands) {
        OperandView view{operand.type.id, operand.extent, operand.data};
        if (operand.layout != Layout::contiguous) {
            view.data = storages.emplace_back(lay_out(operand)).data;
            view.strides = storages.back().strides;
        }
        graph.operands.push_back(view);
    }
    Computed computed = ggml.compute(graph);
    if (!computed.supported) {
        return {.supported = false};
    }
    if (computed.overran) {
        return {.faults = {{"overrun", "the kernel wrote past its result"}}};
    }
    if (computed.result.size() != call.result_type.size_of(call.result_count)) {
        return {
            .faults = {{"wrong size", "the result has another shape than its operands call for"}}};
    }
    KernelFigures figures{.result = std::move(computed.result)};
    std::vector<float> result(call.result_count);
    ggml.decode(call.result_type, figures.result.data(), result);
    compare(result, operation_named(call.spec.operation).expect(ggml, call, arithmetic), figures);

    graph.heap_fill = 0;
    graph.replayed = true;
    graph.fenced = figures.faults.empty();  // a crash would hide what is known to be wrong
    if (compute_again(ggml, graph).result != figures.result) {
        figures.faults.push_back({kNondeterminism, "the same call gave two results"});
    }
    return figures;
}

}  // namespace quantgate
