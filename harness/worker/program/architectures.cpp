// Which architectures the build has, and which tensors a model of one needs.

#include <string>
#include <vector>

#include "harness/worker/program/adapter.h"
#include "harness/worker/program/platform.h"
#include "llama.h"

#ifdef QUANTGATE_MAKES_MODELS
#include "gguf.h"
#include "harness/worker/program/modes.h"

// llama.h lists no architectures, but the library exports these.
enum llm_arch : int;
#ifdef _WIN32  // a weak reference takes nothing from a DLL
const auto llm_arch_all = reinterpret_cast<std::vector<llm_arch> (*)()>(
    quantgate::platform::find_function("_Z12llm_arch_allv"));
const auto llm_arch_name = reinterpret_cast<const char* (*)(llm_arch)>(
    quantgate::platform::find_function("_Z13llm_arch_name8llm_arch"));
#else
std::vector<llm_arch> llm_arch_all() __attribute__((weak));
const char* llm_arch_name(llm_arch architecture) __attribute__((weak));
#endif
#endif

namespace quantgate::adapter {

#ifdef QUANTGATE_MAKES_MODELS

std::vector<std::string> architectures() {
    std::vector<std::string> names;
    if (llm_arch_all != nullptr && llm_arch_name != nullptr) {
        for (const llm_arch architecture : llm_arch_all()) {
            names.emplace_back(llm_arch_name(architecture));
        }
    }
    std::erase(names, "(unknown)");
    return names;
}

ListTensors::Reply serve(const ListTensors& request) {
    gguf_context* metadata = gguf_init_from_file(request.metadata.c_str(), {true, nullptr});
    llama_model_params params = llama_model_default_params();
    params.n_gpu_layers = 0;
    params.use_extra_bufts = false;
    load_prediction_layers(params, true);
    ListTensors::Reply tensors;
    const auto note = [](ggml_tensor* tensor, void* list) {
        static_cast<ListTensors::Reply*>(list)->push_back(
            {tensor->name, {tensor->ne, tensor->ne + ggml_n_dims(tensor)}});
    };
    llama_model* made = llama_model_init_from_user(metadata, note, &tensors, params);
    if (made == nullptr) {
        fail("llama_model_init_from_user failed");
    }
    llama_model_free(made);
    gguf_free(metadata);
    return tensors;
}

#else

std::vector<std::string> architectures() {
    return {};
}

ListTensors::Reply serve(const ListTensors& /*request*/) {
    fail("the build has no llama_model_init_from_user");
}

#endif

}  // namespace quantgate::adapter
