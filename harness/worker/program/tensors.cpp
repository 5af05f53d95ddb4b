// Which tensors a model of an architecture needs.

#ifdef QUANTGATE_MAKES_MODELS

#include "gguf.h"
#include "harness/worker/program/modes.h"

namespace quantgate::adapter {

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

}  // namespace quantgate::adapter

#endif
