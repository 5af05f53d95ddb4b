// The nodes of a model's graph: shown as they are computed, and computed again alone.

#include <algorithm>
#include <utility>

#include "ggml-alloc.h"
#include "ggml-cpp.h"
#include "harness/worker/program/adapter.h"

namespace quantgate::adapter {

#ifndef QUANTGATE_IK_LLAMA

namespace {

SeparateNodes separation;
SeparateNodes::Reply counted;

std::string bytes_of(const ggml_tensor* tensor) {
    std::string bytes(ggml_nbytes(tensor), 0);
    ggml_backend_tensor_get(tensor, bytes.data(), 0, bytes.size());
    return bytes;
}

NodeTensor outline_of(const ggml_tensor* tensor) {
    NodeTensor outline{
        .name = tensor->name,
        .type = tensor->type,
        .buffer = ggml_backend_buft_name(ggml_backend_buffer_get_type(tensor->buffer)),
        .size = static_cast<int64_t>(ggml_nbytes(tensor))};
    std::ranges::copy(tensor->ne, outline.extent.begin());
    std::ranges::copy(tensor->nb, outline.strides.begin());
    return outline;
}

/// Repacked weights cannot be read back, and the driver has them all in the file.
NodeTensor operand_of(const ggml_tensor* tensor, bool with_bytes) {
    NodeTensor operand = outline_of(tensor);
    const ggml_tensor* stored = tensor->view_src != nullptr ? tensor->view_src : tensor;
    // The scheduler names its copies DEVICE#NAME#NUMBER.
    std::string name = stored->name;
    name = name.substr(name.find('#') + 1);
    name = name.substr(0, name.find('#'));
    if (stored->op == GGML_OP_NONE && stored->ne[1] > 1 && name.ends_with(".weight")) {
        operand.name = name;
        operand.offset = static_cast<int64_t>(tensor->view_offs);
    } else if (with_bytes) {
        operand.bytes = bytes_of(tensor);
    }
    return operand;
}

Node node_of(const ggml_tensor* tensor, bool with_bytes) {
    Node node{.operation = ggml_op_name(tensor->op),
              .kind = ggml_op_desc(tensor),
              .parameters = {std::begin(tensor->op_params), std::end(tensor->op_params)},
              .result = outline_of(tensor),
              .on_cpu = ggml_backend_buffer_is_host(tensor->buffer)};
    for (const ggml_tensor* source : tensor->src) {
        if (source != nullptr && tensor->view_src != nullptr && source->data == tensor->data &&
            source->buffer == tensor->buffer && ggml_nbytes(source) >= ggml_nbytes(tensor)) {
            node.written = static_cast<int>(node.operands.size());
        }
        node.operands.push_back(source != nullptr ? operand_of(source, with_bytes) : NodeTensor());
    }
    while (!node.operands.empty() && node.operands.back().type < 0) {
        node.operands.pop_back();
    }
    return node;
}

/// A graph may have branches that are not taken.
template <typename Flags> bool computes(const ggml_tensor* node) {
    if constexpr (requires { Flags::GGML_TENSOR_FLAG_COMPUTE; }) {
        if ((node->flags & Flags::GGML_TENSOR_FLAG_COMPUTE) == 0) {
            return false;
        }
    }
    return !ggml_is_empty(node) &&
           std::ranges::count(std::array{GGML_OP_NONE, GGML_OP_VIEW, GGML_OP_RESHAPE,
                                         GGML_OP_PERMUTE, GGML_OP_TRANSPOSE},
                              node->op) == 0;
}

bool separate_node(ggml_tensor* node, bool ask, void* /*unused*/) {
    if (ask && !computes<ggml_tensor_flag>(node)) {
        return false;
    }
    if (ask && ++counted.first == separation.first) {
        counted.second = node_of(node, false);
    }
    if (ask && counted.first < separation.first) {
        return false;
    }
    if (separation.shown) {
        ask ? call_back(NodeBegins{node_of(node, true)}) : call_back(NodeEnds{bytes_of(node)});
    }
    return true;
}

ggml_tensor* new_tensor(ggml_context* ctx, const NodeTensor& outline) {
    ggml_tensor* tensor = ggml_new_tensor(ctx, native(outline.type), 4, outline.extent.data());
    std::ranges::copy(outline.strides, tensor->nb);
    return tensor;
}

/// The device's own type of buffer, unless it has a further one of that name.
ggml_backend_buffer_type_t home_named(ggml_backend_dev_t runner, const std::string& name) {
    auto list =
        extension<ggml_backend_dev_get_extra_bufts_t>(runner, "ggml_backend_dev_get_extra_bufts");
    for (auto* home = list != nullptr ? list(runner) : nullptr; home != nullptr && *home != nullptr;
         ++home) {
        if (name == ggml_backend_buft_name(*home)) {
            return *home;
        }
    }
    return ggml_backend_dev_buffer_type(runner);
}

[[maybe_unused]] const auto kSeparator = node_separator = separate_node;

}  // namespace

SeparateNodes::Reply serve(const SeparateNodes& request) {
    separation = request;
    return std::exchange(counted, {});
}

Computed serve(const Replay& request) {
    const Node& node = request.node;
    const ggml_init_params params{32 * ggml_tensor_overhead() + ggml_graph_overhead(), nullptr,
                                  true};
    const ggml_context_ptr first(ggml_init(params));
    const ggml_context_ptr rest(ggml_init(params));
    std::vector<ggml_tensor*> in;
    for (const NodeTensor& operand : node.operands) {
        in.push_back(operand.type < 0 ? nullptr
                                      : new_tensor((in.empty() ? first : rest).get(), operand));
    }
    ggml_tensor* result = new_tensor(rest.get(), node.result);
    result->view_src = node.written >= 0 ? in[node.written] : nullptr;
    while (node.operation != ggml_op_name(result->op)) {
        result->op = static_cast<ggml_op>(result->op + 1);
    }
    std::ranges::copy(node.parameters, result->op_params);
    std::ranges::copy(in, result->src);

    ggml_backend_dev_t runner =
        node.on_cpu ? ggml_backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_CPU) : device();
    const ggml_backend_buffer_ptr weights(ggml_backend_alloc_ctx_tensors_from_buft(
        first.get(), home_named(runner, node.operands.at(0).buffer)));
    if (blas_device() != nullptr && ggml_backend_dev_supports_op(blas_device(), result)) {
        runner = blas_device();
    }
    if (!weights || !ggml_backend_dev_supports_op(runner, result)) {
        return {};
    }
    if (node.operands[0].offset >= 0) {
        ggml_backend_buffer_set_usage(weights.get(), GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
    }
    ggml_new_tensor_1d(rest.get(), GGML_TYPE_F32, 1);  // a view alone would get no buffer
    const ggml_backend_ptr backend(ggml_backend_dev_init(runner, nullptr));
    const ggml_backend_buffer_ptr others(ggml_backend_alloc_ctx_tensors(rest.get(), backend.get()));
    if (!others) {
        return {};
    }
    std::vector<char> bytes(ggml_nbytes(result), kUnwritten);
    ggml_backend_tensor_set(result, bytes.data(), 0, bytes.size());
    for (size_t i = 0; i < in.size(); ++i) {
        if (const std::string& own = node.operands[i].bytes; !own.empty()) {
            ggml_backend_tensor_set(in[i], own.data(), 0, own.size());
        }
    }
    if (auto set = extension<ggml_backend_set_n_threads_t>(runner, "ggml_backend_set_n_threads")) {
        set(backend.get(), platform::make_room_for(request.threads));
    }
    ggml_cgraph* graph = ggml_new_graph(rest.get());
    ggml_build_forward_expand(graph, result);
    if (ggml_backend_graph_compute(backend.get(), graph) != GGML_STATUS_SUCCESS) {
        fail("ggml_backend_graph_compute failed");
    }
    ggml_backend_tensor_get(result, bytes.data(), 0, bytes.size());
    return {.supported = true, .result = std::move(bytes)};
}

#else

SeparateNodes::Reply serve(const SeparateNodes& /*request*/) {
    fail("the build's ggml has other interfaces");
}

Computed serve(const Replay& /*request*/) {
    fail("the build's ggml has other interfaces");
}

#endif

}  // namespace quantgate::adapter
