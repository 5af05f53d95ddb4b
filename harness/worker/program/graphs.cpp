// Single operations, run as ggml graphs.

#include <algorithm>
#include <list>

#include "ggml-alloc.h"
#include "ggml-cpp.h"
#include "harness/worker/program/adapter.h"
#include "harness/worker/program/fence.h"
#include "harness/worker/program/poison.h"

namespace quantgate::adapter {
namespace {

ggml_tensor* build_node(ggml_context* ctx, const Graph& graph,
                        const std::vector<ggml_tensor*>& in) {
    [[maybe_unused]] const ggml_type result_type = native(graph.result_type);
    [[maybe_unused]] const float* parameters = graph.parameters.data();
    if (graph.operation == kBareOperation) {
        ggml_tensor* node = ggml_new_tensor(ctx, result_type, 4, in[0]->ne);
        node->op = static_cast<ggml_op>(parameters[0]);
        std::ranges::copy(in, node->src);
        return node;
    }
    // The driver lists the statements of quant/operations/ in this macro.
#define QUANTGATE_OPERATION(name, ...) \
    if (graph.operation == #name) {    \
        __VA_ARGS__                    \
    }
    QUANTGATE_OPERATIONS
    return nullptr;  // the build's header lacks it
}

/// Adds the tensors that hold the operands, the first to a context of its own. Returns those that
/// the operation takes, which may be views of them.
std::vector<ggml_tensor*> add_operands(ggml_context* first, ggml_context* rest,
                                       const Graph& graph) {
    std::vector<ggml_tensor*> in;
    for (const auto& [id, ne, data, nb] : graph.operands) {
        ggml_context* home = in.empty() ? first : rest;
        const ggml_type type = native(id);
        if (nb == Strides{0, 0, 0}) {
            in.push_back(ggml_new_tensor(home, type, 4, ne.data()));
            continue;
        }
        const auto blocks = static_cast<int64_t>(data.size() / ggml_type_size(type));
        ggml_tensor* stored = ggml_new_tensor_1d(home, type, blocks * ggml_blck_size(type));
        in.push_back(
            ggml_view_4d(rest, stored, ne[0], ne[1], ne[2], ne[3], nb[0], nb[1], nb[2], 0));
    }
    return in;
}

ggml_tensor* whole(ggml_tensor* tensor) {
    return tensor->view_src != nullptr ? tensor->view_src : tensor;
}

bool supports(ggml_backend_dev_t runner, ggml_cgraph* nodes) {
    for (int i = 0; i < ggml_graph_n_nodes(nodes); ++i) {
        if (!ggml_backend_dev_supports_op(runner, ggml_graph_node(nodes, i))) {
            return false;
        }
    }
    return true;
}

/// Runs the graph with its first operand in a buffer of type `home`.
Computed compute_in(ggml_backend_buffer_type_t home, const Graph& graph) {
    const ggml_init_params params{32 * ggml_tensor_overhead() + ggml_graph_overhead(), nullptr,
                                  true};
    const ggml_context_ptr first(ggml_init(params));
    const ggml_context_ptr rest(ggml_init(params));
    const std::vector<ggml_tensor*> in = add_operands(first.get(), rest.get(), graph);
    ggml_tensor* node = build_node(rest.get(), graph, in);
    if (node == nullptr) {
        return {};
    }
    ggml_cgraph* nodes = ggml_new_graph(rest.get());
    ggml_build_forward_expand(nodes, node);
    std::vector<char> guard(8192, kUnwritten);  // allocated right behind the result
    ggml_tensor* guard_tensor = ggml_new_tensor_1d(rest.get(), GGML_TYPE_I8, std::ssize(guard));

    std::list<FencedTensor> fenced;
    const bool on_gpu = ggml_backend_dev_type(device()) != GGML_BACKEND_DEVICE_TYPE_CPU;
    const bool fences = graph.fenced && blas_device() == nullptr && !on_gpu;
    for (size_t i = 0; fences && i < in.size(); ++i) {
        if (whole(in[i]) != whole(node)) {
            fenced.emplace_back(i == 0 ? home : ggml_backend_dev_buffer_type(device()),
                                whole(in[i]));
        }
    }

    // Repacking happens on upload, and aborts on shapes that it does not support: ask first.
    const ggml_backend_buffer_ptr weights(
        whole(in[0])->buffer == nullptr
            ? ggml_backend_alloc_ctx_tensors_from_buft(first.get(), home)
            : nullptr);
    const bool placed = whole(in[0])->buffer != nullptr;
    ggml_backend_dev_t runner = blas_device() != nullptr ? blas_device() : device();
    if (!placed && !graph.repack && supports(runner, nodes)) {
        fail("failed to allocate the operands");
    }
    if (!placed || !supports(runner, nodes)) {
        return {};
    }
    const ggml_backend_ptr backend(ggml_backend_dev_init(runner, nullptr));
    const ggml_backend_buffer_ptr others(ggml_backend_alloc_ctx_tensors(rest.get(), backend.get()));
    if (!others) {
        fail("ggml_backend_alloc_ctx_tensors failed");
    }
    // Not ggml_backend_buffer_clear: Vulkan's sets only one byte in four to the value.
    std::vector<char> result(ggml_nbytes(whole(node)), kUnwritten);
    ggml_backend_tensor_set(guard_tensor, guard.data(), 0, guard.size());
    if (auto set = extension<ggml_backend_set_n_threads_t>(runner, "ggml_backend_set_n_threads")) {
        set(backend.get(), platform::make_room_for(graph.threads));
    }
    if (on_gpu && weights) {  // some backends reorder only what is marked so
        ggml_backend_buffer_set_usage(weights.get(), GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
    }
    for (int pass = 0; pass < (on_gpu && graph.replayed ? 3 : 1); ++pass) {
        ggml_backend_tensor_set(whole(node), result.data(), 0, result.size());
        for (size_t i = 0; i < in.size(); ++i) {
            if (pass == 0 || whole(in[i]) == whole(node)) {
                ggml_backend_tensor_set(whole(in[i]), graph.operands[i].data.data(), 0,
                                        ggml_nbytes(whole(in[i])));
            }
        }
        if (ggml_backend_graph_compute(backend.get(), nodes) != GGML_STATUS_SUCCESS) {
            fail("ggml_backend_graph_compute failed");
        }
    }
    const bool alone =
        graph.threads == 1 && ggml_backend_dev_type(device()) == GGML_BACKEND_DEVICE_TYPE_CPU;
    const double seconds = graph.repeats == 0 ? 0 : seconds_for(graph.repeats, alone, [&] {
        ggml_backend_graph_compute(backend.get(), nodes);
    });
    ggml_backend_tensor_get(whole(node), result.data(), 0, result.size());
    turn_values(whole(node)->type, result);
    ggml_backend_tensor_get(guard_tensor, guard.data(), 0, guard.size());
    const bool intact = std::count(guard.begin(), guard.end(), kUnwritten) == std::ssize(guard);
    return {true, !intact, std::move(result), seconds};
}

}  // namespace

Computed serve(const Compute& request) {
    const Graph& graph = request.graph;
    for (const OperandView& operand : graph.operands) {
        turn_values(operand.type, operand.data);
    }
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
