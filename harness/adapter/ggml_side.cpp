// ggml's quantizers, and single operations run as graphs.

#include <algorithm>
#include <cstring>
#include <vector>

#include "ggml-alloc.h"
#include "ggml-cpp.h"
#include "harness/adapter/internal.h"

namespace quantgate::adapter {
namespace {

ggml_type native(int id) {
    return static_cast<ggml_type>(id);
}

std::vector<Type> find_types() {
    std::vector<Type> types;
    for (int id = 0; id < GGML_TYPE_COUNT; ++id) {
        // The table has holes, and formats for activations that cannot be decoded.
        const ggml_type_traits& traits = *ggml_get_type_traits(native(id));
        if (id == kF32 || (traits.blck_size > 0 && traits.to_float != nullptr)) {
            Type& type = types.emplace_back();
            type.id = id;
            std::snprintf(type.label.data(), type.label.size(), "%s", traits.type_name);
            type.block = traits.blck_size;
            type.bytes = static_cast<int64_t>(traits.type_size);
            type.needs_importance = ggml_quantize_requires_imatrix(native(id));
            type.has_plain_encoder = id == kF32 || traits.from_float_ref != nullptr;
        }
    }
    return types;
}

template <typename Function> Function extension(ggml_backend_dev_t owner, const char* name) {
    return reinterpret_cast<Function>(
        ggml_backend_reg_get_proc_address(ggml_backend_dev_backend_reg(owner), name));
}

template <typename Tensor> void accumulate_in_f32(Tensor* attention) {
    if constexpr (requires { ggml_prec_set_acc(attention, GGML_PREC_F32); }) {
        ggml_prec_set_acc(attention, GGML_PREC_F32);
    } else {
        ggml_flash_attn_ext_set_prec(attention, GGML_PREC_F32);
    }
}

ggml_tensor* build_node(ggml_context* context, const Graph& graph,
                        const std::vector<ggml_tensor*>& in) {
    switch (graph.op) {
        case Op::matmul:
            return ggml_mul_mat(context, in[0], in[1]);
        case Op::experts:
            return ggml_mul_mat_id(context, in[0], in[1], in[2]);
        case Op::gather:
            return ggml_get_rows(context, in[0], in[1]);
        case Op::copy: {
            ggml_tensor* source = ggml_permute(context, in[0], 0, 2, 1, 3);
            return ggml_cpy(context, source,
                            ggml_new_tensor(context, native(graph.result_type), 4, source->ne));
        }
        case Op::attention: {
            ggml_tensor* node = ggml_flash_attn_ext(context, in[0], in[1], in[2], in[3],
                                                    graph.scale, 0, graph.softcap);
            accumulate_in_f32(node);  // as llama.cpp does
            return node;
        }
    }
    fail("unknown operation");
}

/// Runs the graph with its first operand in a buffer of type `home`.
Computed compute_in(ggml_backend_buffer_type_t home, const Graph& graph, std::span<char> result) {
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
    if (!weights || !ggml_backend_dev_supports_op(runner, node)) {
        return Computed::unsupported;
    }
    const ggml_backend_ptr backend(ggml_backend_dev_init(runner, nullptr));
    const ggml_backend_buffer_ptr others(ggml_backend_alloc_ctx_tensors(rest.get(), backend.get()));
    if (!others) {
        fail("ggml_backend_alloc_ctx_tensors failed");
    }
    // Not ggml_backend_buffer_clear: Vulkan's sets only one byte in four to the value.
    std::ranges::fill(result, kUnwritten);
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
    if (graph.stopwatch != nullptr) {
        auto again = [&] { ggml_backend_graph_compute(backend.get(), nodes); };
        graph.stopwatch->time([](void* work) { (*static_cast<decltype(again)*>(work))(); }, &again);
    }
    ggml_backend_tensor_get(node, result.data(), 0, result.size());
    ggml_backend_tensor_get(guard_tensor, guard.data(), 0, guard.size());
    const bool intact = std::count(guard.begin(), guard.end(), kUnwritten) == std::ssize(guard);
    return intact ? Computed::done : Computed::overran;
}

class GgmlSide final : public Ggml {
  public:
    // Older builds fill their fp16 table when the first context is made.
    GgmlSide() { ggml_free(ggml_init({0, nullptr, true})); }

    [[nodiscard]] std::span<const Type> types() const override { return types_; }

    void prepare(const Type& type) override { ggml_quantize_init(native(type.id)); }

    size_t quantize(const Type& type, const float* values, char* out, int64_t first, int64_t rows,
                    int64_t columns, const float* importance) override {
        return ggml_quantize_chunk(native(type.id), values, out, first * columns, rows, columns,
                                   importance);
    }

    void encode(const Type& type, std::span<const float> values, char* out) override {
        if (type.id == kF32) {
            std::memcpy(out, values.data(), values.size_bytes());
        } else {
            ggml_get_type_traits(native(type.id))
                ->from_float_ref(values.data(), out, std::ssize(values));
        }
    }

    void decode(const Type& type, const char* data, std::span<float> out) override {
        if (type.id == kF32) {
            std::memcpy(out.data(), data, out.size_bytes());
        } else {
            ggml_get_type_traits(native(type.id))->to_float(data, out.data(), std::ssize(out));
        }
    }

    bool validate(const Type& type, std::span<const char> data) override {
        return ggml_validate_row_data(native(type.id), data.data(), data.size());
    }

    Computed compute(const Graph& graph, std::span<char> result) override {
        if (!graph.repack) {
            return compute_in(ggml_backend_dev_buffer_type(device()), graph, result);
        }
        auto list = extension<ggml_backend_dev_get_extra_bufts_t>(
            device(), "ggml_backend_dev_get_extra_bufts");
        // llama.cpp takes the first that supports the operation.
        for (auto* home = list != nullptr ? list(device()) : nullptr;
             home != nullptr && *home != nullptr; ++home) {
            if (const Computed state = compute_in(*home, graph, result);
                state != Computed::unsupported) {
                return state;
            }
        }
        return Computed::unsupported;
    }

  private:
    std::vector<Type> types_ = find_types();
};

}  // namespace

Ggml& ggml_side() {
    static GgmlSide side;
    return side;
}

}  // namespace quantgate::adapter
