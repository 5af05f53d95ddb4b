// Single operations, run as ggml graphs.

#include <algorithm>

#include "ggml-alloc.h"
#include "ggml-cpp.h"
#include "harness/worker/program/adapter.h"
#include "harness/worker/program/poison.h"

namespace quantgate::adapter {
namespace {

template <typename Function> Function extension(ggml_backend_dev_t owner, const char* name) {
    return reinterpret_cast<Function>(
        ggml_backend_reg_get_proc_address(ggml_backend_dev_backend_reg(owner), name));
}

/// As llama.cpp has attention do.
template <typename Tensor> Tensor* accumulate_in_f32(Tensor* attention) {
    if constexpr (requires { ggml_prec_set_acc(attention, GGML_PREC_F32); }) {
        ggml_prec_set_acc(attention, GGML_PREC_F32);
    } else {
        ggml_flash_attn_ext_set_prec(attention, GGML_PREC_F32);
    }
    return attention;
}

ggml_tensor* build_node(ggml_context* ctx, const Graph& graph,
                        const std::vector<ggml_tensor*>& in) {
    [[maybe_unused]] const ggml_type result_type = native(graph.result_type);
    [[maybe_unused]] const float* parameters = graph.parameters.data();
    // The driver lists the statements of quant/operations/ in this macro.
#define QUANTGATE_OPERATION(name, ...) \
    if (graph.operation == #name) {    \
        __VA_ARGS__                    \
    }
    QUANTGATE_OPERATIONS
    std::_Exit(kOwnFailure);  // no such operation
}

/// Runs the graph with its first operand in a buffer of type `home`.
Computed compute_in(ggml_backend_buffer_type_t home, const Graph& graph) {
    const ggml_init_params params{32 * ggml_tensor_overhead() + ggml_graph_overhead(), nullptr,
                                  true};
    const ggml_context_ptr first(ggml_init(params));
    const ggml_context_ptr rest(ggml_init(params));
    std::vector<ggml_tensor*> in;
    for (const OperandView& operand : graph.operands) {
        in.push_back(ggml_new_tensor((in.empty() ? first : rest).get(), native(operand.type), 4,
                                     operand.extent.data()));
    }
    ggml_tensor* node = build_node(rest.get(), graph, in);
    std::vector<char> guard(1024, kUnwritten);  // allocated right behind the result
    ggml_tensor* guard_tensor = ggml_new_tensor_1d(rest.get(), GGML_TYPE_I8, std::ssize(guard));

    // Repacking happens on upload, and aborts on shapes that it does not support: ask first.
    const ggml_backend_buffer_ptr weights(
        ggml_backend_alloc_ctx_tensors_from_buft(first.get(), home));
    ggml_backend_dev_t runner = blas_device() != nullptr ? blas_device() : device();
    if (!weights && !graph.repack && ggml_backend_dev_supports_op(runner, node)) {
        fail("failed to allocate the operands");
    }
    if (!weights || !ggml_backend_dev_supports_op(runner, node)) {
        return {};
    }
    const ggml_backend_ptr backend(ggml_backend_dev_init(runner, nullptr));
    const ggml_backend_buffer_ptr others(ggml_backend_alloc_ctx_tensors(rest.get(), backend.get()));
    if (!others) {
        fail("ggml_backend_alloc_ctx_tensors failed");
    }
    // Not ggml_backend_buffer_clear: Vulkan's sets only one byte in four to the value.
    std::vector<char> result(ggml_nbytes(node), kUnwritten);
    ggml_backend_tensor_set(node, result.data(), 0, result.size());
    ggml_backend_tensor_set(guard_tensor, guard.data(), 0, guard.size());
    for (size_t i = 0; i < in.size(); ++i) {
        ggml_backend_tensor_set(in[i], graph.operands[i].data.data(), 0, ggml_nbytes(in[i]));
    }
    if (auto set = extension<ggml_backend_set_n_threads_t>(runner, "ggml_backend_set_n_threads")) {
        set(backend.get(), graph.threads);
    }
    ggml_cgraph* nodes = ggml_new_graph(rest.get());
    ggml_build_forward_expand(nodes, node);
    if (ggml_backend_graph_compute(backend.get(), nodes) != GGML_STATUS_SUCCESS) {
        fail("ggml_backend_graph_compute failed");
    }
    const double seconds = graph.repeats == 0 ? 0 : seconds_for(graph.repeats, [&] {
        ggml_backend_graph_compute(backend.get(), nodes);
    });
    ggml_backend_tensor_get(node, result.data(), 0, result.size());
    ggml_backend_tensor_get(guard_tensor, guard.data(), 0, guard.size());
    const bool intact = std::count(guard.begin(), guard.end(), kUnwritten) == std::ssize(guard);
    return {true, !intact, std::move(result), seconds};
}

}  // namespace

Computed serve(const Compute& request) {
    const Graph& graph = request.graph;
    if (graph.heap_fill) {
        poison_heap(*graph.heap_fill);
    }
    if (!graph.repack) {
        return compute_in(ggml_backend_dev_buffer_type(device()), graph);
    }
    auto list =
        extension<ggml_backend_dev_get_extra_bufts_t>(device(), "ggml_backend_dev_get_extra_bufts");
    // llama.cpp takes the first that supports the operation.
    for (auto* home = list != nullptr ? list(device()) : nullptr;
         home != nullptr && *home != nullptr; ++home) {
        if (Computed computed = compute_in(*home, graph); computed.supported) {
            return computed;
        }
    }
    return {};
}

}  // namespace quantgate::adapter
