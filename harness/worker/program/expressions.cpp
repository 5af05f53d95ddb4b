// Any function of ggml.h that makes a tensor, called by its name.

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "ggml-alloc.h"
#include "ggml-cpp.h"
#include "harness/worker/program/adapter.h"

namespace quantgate::adapter {

#ifdef QUANTGATE_FUNCTIONS

namespace {

/// A call's arguments, which become whatever type the build's function takes.
struct Arguments {
    const std::vector<Evaluate::Argument>& given;
    const std::vector<ggml_tensor*>& made;
    std::array<int, 4> list{};

    template <typename T> [[gnu::noinline]] T as(size_t place) {
        const auto& [term, numbers] = given[place];
        if constexpr (std::is_same_v<T, ggml_tensor*>) {
            return term < 0 ? nullptr : made[term];
        } else if constexpr (std::is_same_v<T, int*>) {
            std::copy_n(numbers.begin(), std::min(numbers.size(), list.size()), list.begin());
            return list.data();
        } else if constexpr (std::is_enum_v<T> || std::is_arithmetic_v<T>) {
            using Number = std::conditional_t<std::is_enum_v<T>, int, T>;
            return static_cast<T>(static_cast<Number>(numbers.at(0)));
        } else {
            return {};
        }
    }
};

template <typename> struct Caller {
    static ggml_tensor* call(void* /*function*/, ggml_context* /*ctx*/, Arguments& /*arguments*/) {
        return nullptr;
    }
};
template <typename... Parameters> struct Caller<ggml_tensor*(ggml_context*, Parameters...)> {
    static ggml_tensor* call(void* function, ggml_context* ctx, Arguments& arguments) {
        if (function == nullptr || arguments.given.size() != sizeof...(Parameters)) {
            return nullptr;
        }
        return [&]<size_t... Place>(std::index_sequence<Place...>) {
            return reinterpret_cast<ggml_tensor* (*)(ggml_context*, Parameters...)>(function)(
                ctx, arguments.as<Parameters>(Place)...);
        }
        (std::index_sequence_for<Parameters...>());
    }
};

// A shared library need not define all that its header declares.
#ifdef QUANTGATE_STATIC
#define QUANTGATE_ADDRESS(name) reinterpret_cast<void*>(name)
#else
#define QUANTGATE_ADDRESS(name) nullptr
#endif

struct Function {
    const char* name;
    ggml_tensor* (*call)(void*, ggml_context*, Arguments&);
    void* address;
};

// The driver lists the header's functions in this macro.
#define QUANTGATE_FUNCTION(name) {#name, Caller<decltype(name)>::call, QUANTGATE_ADDRESS(name)},
const std::initializer_list<Function> kFunctions = {QUANTGATE_FUNCTIONS};

ggml_tensor* call_function(const std::string& name, ggml_context* ctx, Arguments arguments) {
    for (const auto& [own, call, address] : kFunctions) {
        if (name == own) {
            return call(address != nullptr ? address : platform::find_function(own), ctx,
                        arguments);
        }
    }
    return nullptr;
}

void fill_operand(ggml_tensor* tensor, const std::vector<float>& values) {
    std::vector<char> bytes(ggml_nbytes(tensor));
    if (tensor->type == GGML_TYPE_I32) {
        std::ranges::copy(values, reinterpret_cast<int32_t*>(bytes.data()));
    } else if (tensor->type == GGML_TYPE_I64) {
        std::ranges::copy(values, reinterpret_cast<int64_t*>(bytes.data()));
    } else if (!values.empty()) {
        ggml_quantize_chunk(tensor->type, values.data(), bytes.data(), 0, ggml_nrows(tensor),
                            tensor->ne[0], nullptr);
    }
    ggml_backend_tensor_set(tensor, bytes.data(), 0, bytes.size());
}

ggml_backend_dev_t device_for(const Evaluate& request) {
    return request.on_cpu ? ggml_backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_CPU) : device();
}

bool is_gpu(ggml_backend_dev_t runner) {
    return ggml_backend_dev_type(runner) != GGML_BACKEND_DEVICE_TYPE_CPU;
}

/// The gradients by the variables. Older builds give none.
template <typename Graph>
std::vector<ggml_tensor*> differentiate(ggml_context* ctx, Graph* graph, ggml_tensor* loss,
                                        std::vector<ggml_tensor*> variables) {
    if constexpr (requires { ggml_build_backward_expand(ctx, graph, nullptr); }) {
        ggml_set_loss(loss);
        ggml_build_backward_expand(ctx, graph, nullptr);
        for (ggml_tensor*& variable : variables) {
            variable = ggml_graph_get_grad(graph, variable);
        }
        std::erase(variables, nullptr);
        return variables;
    }
    return {};
}

Evaluate::Reply evaluate(const Evaluate& request) {
    constexpr size_t kNodes = 256;
    const ggml_context_ptr owner(ggml_init(
        {2 * kNodes * ggml_tensor_overhead() + 2 * ggml_graph_overhead_custom(kNodes, true),
         nullptr, true}));
    ggml_context* ctx = owner.get();
    std::vector<ggml_tensor*> made;
    std::vector<ggml_tensor*> variables;
    for (const Evaluate::Term& term : request.terms) {
        if (term.function.empty()) {
            made.push_back(ggml_new_tensor(ctx, native(term.type), 4, term.shape.data()));
            made.back()->flags |= GGML_TENSOR_FLAG_INPUT;
            made.back()->flags |= term.is_variable ? GGML_TENSOR_FLAG_PARAM : 0;
            variables.insert(variables.end(), term.is_variable ? 1 : 0, made.back());
        } else if (made.emplace_back(call_function("ggml_" + term.function, ctx,
                                                   {term.arguments, made})) == nullptr) {
            fail(("the build has no ggml_" + term.function + " with these arguments").c_str());
        } else if (made.back()->op == GGML_OP_FLASH_ATTN_EXT) {
            accumulate_in_f32(made.back());
        }
    }
    ggml_cgraph* graph = ggml_new_graph_custom(ctx, kNodes, !variables.empty());
    ggml_build_forward_expand(graph, made.back());
    std::vector<ggml_tensor*> results = variables.empty()
                                            ? std::vector{made.back()}
                                            : differentiate(ctx, graph, made.back(), variables);
    for (ggml_tensor*& result : results) {
        ggml_build_forward_expand(graph, result = ggml_cast(ctx, result, GGML_TYPE_F32));
    }

    ggml_cgraph* copy = ggml_new_graph_custom(ctx, kNodes, !variables.empty());
    ggml_graph_cpy(std::exchange(graph, copy), copy);
    ggml_new_tensor_1d(ctx, GGML_TYPE_F32, 1);  // empty tensors alone would get no buffer
    ggml_backend_dev_t runner = device_for(request);
    for (int i = 0; is_gpu(runner) && i < ggml_graph_n_nodes(graph); ++i) {
        if (!ggml_backend_dev_supports_op(runner, ggml_graph_node(graph, i))) {
            return {.supported = false};
        }
    }
    const ggml_backend_ptr backend(ggml_backend_dev_init(runner, nullptr));
    // The headers of February 2025 define ggml_gallocr_ptr wrongly.
    const std::unique_ptr<ggml_gallocr, ggml_gallocr_deleter> allocator(
        ggml_gallocr_new(ggml_backend_dev_buffer_type(runner)));
    const ggml_backend_buffer_ptr buffer(
        request.threads == 1 ? ggml_backend_alloc_ctx_tensors(ctx, backend.get()) : nullptr);
    if (buffer) {
        ggml_backend_buffer_clear(buffer.get(), 0xff);  // what is left unwritten is NaN
    } else if (!ggml_gallocr_alloc_graph(allocator.get(), graph)) {
        fail("ggml_gallocr_alloc_graph failed");
    }
    for (size_t i = 0; i < made.size(); ++i) {
        if (request.terms[i].function.empty() && made[i]->data != nullptr) {
            fill_operand(made[i], request.terms[i].values);
        }
    }
    if (!variables.empty()) {
        ggml_graph_reset(graph);
    }
    if (auto set = extension<ggml_backend_set_n_threads_t>(runner, "ggml_backend_set_n_threads")) {
        set(backend.get(), platform::make_room_for(request.threads));
    }
    if (ggml_backend_graph_compute(backend.get(), graph) != GGML_STATUS_SUCCESS) {
        fail("ggml_backend_graph_compute failed");
    }
    Evaluate::Reply reply;
    for (const ggml_tensor* result : results) {
        const size_t start = reply.values.size();
        reply.values.resize(start + ggml_nelements(result));
        ggml_backend_tensor_get(result, reply.values.data() + start, 0, ggml_nbytes(result));
        std::ranges::copy(result->ne, reply.shape.begin());
    }
    return reply;
}

}  // namespace

/// ggml refuses by aborting. On one thread that need not cost a new session.
Evaluate::Reply serve(const Evaluate& request) {
    using Callback = void (*)(const char*);
    static const auto set = reinterpret_cast<Callback (*)(Callback)>(
        platform::find_function("ggml_set_abort_callback"));
    if (set == nullptr || request.threads > 1 || !platform::can_fork() ||
        is_gpu(device_for(request))) {
        return evaluate(request);
    }
    Evaluate::Reply reply;
    set([](const char* words) { throw std::domain_error(words); });
    try {
        reply = evaluate(request);
    } catch (const std::domain_error& refusal) {
        reply.refusal = refusal.what();
    }
    set(nullptr);
    return reply;
}

#else

Evaluate::Reply serve(const Evaluate& /*request*/) {
    fail("the build's ggml has other interfaces");
}

#endif

}  // namespace quantgate::adapter
