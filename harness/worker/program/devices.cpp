// What the build offers, and the choice of device.

#include "harness/worker/program/adapter.h"
#include "harness/worker/program/platform.h"
#include "llama.h"

// llama.h lists no architectures, but the library exports these.
enum llm_arch : int;
#ifdef QUANTGATE_STATIC
std::vector<llm_arch> llm_arch_all() __attribute__((weak));
const char* llm_arch_name(llm_arch architecture) __attribute__((weak));
#else
const auto llm_arch_all = reinterpret_cast<std::vector<llm_arch> (*)()>(
    quantgate::platform::find_function("_Z12llm_arch_allv"));
const auto llm_arch_name = reinterpret_cast<const char* (*)(llm_arch)>(
    quantgate::platform::find_function("_Z13llm_arch_name8llm_arch"));
#endif

namespace quantgate::adapter {
namespace {

ggml_backend_dev_t selected = nullptr;
ggml_backend_dev_t blas = nullptr;

template <typename Traits> Type type_of(int id, const Traits& traits) {
    Type type{id, traits.type_name, traits.blck_size, static_cast<int64_t>(traits.type_size),
              ggml_quantize_requires_imatrix(native(id))};
    if constexpr (requires { traits.row_meta_size; }) {
        type.row_bytes = traits.row_meta_size;
        // Only its name, such as q4_k_r4, tells that a type is interleaved.
        const size_t suffix = type.name.rfind("_r");
        type.interleave =
            suffix == std::string::npos ? 1 : std::max(1, std::atoi(&type.name[suffix + 2]));
    }
    type.has_plain_encoder =
        id == kF32 || (traits.from_float_ref != nullptr && !type.needs_whole_rows());
    return type;
}

template <typename Params> bool has_flash_attention(const Params& params) {
    if constexpr (requires { params.flash_attn_type; }) {
        using Choice = decltype(params.flash_attn_type);
        return params.flash_attn_type != Choice::LLAMA_FLASH_ATTN_TYPE_DISABLED;
    } else {
        return params.flash_attn;
    }
}

std::vector<std::string> architectures() {
    std::vector<std::string> names;
#ifdef QUANTGATE_MAKES_MODELS
    if (llm_arch_all != nullptr && llm_arch_name != nullptr) {
        for (const llm_arch architecture : llm_arch_all()) {
            names.emplace_back(llm_arch_name(architecture));
        }
    }
#endif
    std::erase(names, "(unknown)");
    return names;
}

std::vector<std::string> features_of(ggml_backend_dev_t owner) {
    ggml_backend_reg_t backend = ggml_backend_dev_backend_reg(owner);
    const auto list = extension<ggml_backend_get_features_t>(owner, "ggml_backend_get_features");
    std::vector<std::string> features;
    for (const auto* feature = list != nullptr ? list(backend) : nullptr;
         feature != nullptr && feature->name != nullptr; ++feature) {
        features.push_back(feature->name + (std::strcmp(feature->value, "1") == 0
                                                ? ""
                                                : "=" + std::string(feature->value)));
    }
    return features;
}

}  // namespace

Description serve(const Describe& /*request*/) {
    // The driver lists the llama_ftype enumerators of the build's header in this macro.
#define QUANTGATE_PRESET(name, enumerator) {#name, enumerator},
    Description build{.presets = {QUANTGATE_PRESETS},
                      .environment = platform::environment(),
                      .architectures = architectures()};
#ifndef QUANTGATE_WITHOUT_LLAMA
    build.flash_attention = has_flash_attention(llama_context_default_params());
#endif
    for (int id = 0; id < GGML_TYPE_COUNT; ++id) {
        // The table has holes, and formats for activations that cannot be decoded.
        const ggml_type_traits& traits = *ggml_get_type_traits(native(id));
        if (id == kF32 || (traits.blck_size > 0 && traits.to_float != nullptr)) {
            build.types.push_back(type_of(id, traits));
        }
    }
    for (int id = 0; id < GGML_OP_COUNT; ++id) {
        build.operations.emplace_back(ggml_op_name(static_cast<ggml_op>(id)));
    }
    build.device = ggml_backend_dev_description(blas != nullptr ? blas : selected);
    build.cpu_features = features_of(ggml_backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_CPU));
    build.device_features = features_of(selected);
    return build;
}

std::vector<LoadedFile> serve(const ListLoadedFiles& request) {
    const auto commit = reinterpret_cast<const char* (*)()>(platform::find_function("ggml_commit"));
    return platform::loaded_files(commit != nullptr ? commit() : nullptr, request.unix_paths);
}

std::vector<Device> serve(const StartBackends& request) {
    const bool loaded = ggml_backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_CPU) != nullptr;
    if (!loaded && !request.cpu_library.empty()) {
        ggml_backend_load(request.cpu_library.c_str());
    } else if (!loaded) {
        ggml_backend_load_all_from_path(request.folder.c_str());
    }
    std::vector<Device> devices;
    for (size_t i = 0; i < ggml_backend_dev_count(); ++i) {
        ggml_backend_dev_t one = ggml_backend_dev_get(i);
        const auto kind = ggml_backend_dev_type(one);
        devices.push_back(
            {ggml_backend_dev_name(one),
             kind != GGML_BACKEND_DEVICE_TYPE_CPU && kind != GGML_BACKEND_DEVICE_TYPE_ACCEL,
             ggml_backend_dev_description(one)});
    }
    return devices;
}

bool serve(const SelectDevice& request) {
    ggml_backend_dev_t cpu = ggml_backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_CPU);
    ggml_backend_dev_t chosen = ggml_backend_dev_by_name(request.name.c_str());  // in any case
    if (cpu == nullptr || chosen == nullptr) {
        return false;
    }
    // llama.cpp uses BLAS for large batches whatever its device list says, bypassing the
    // quantized kernels. Only unloading stops it.
    for (size_t i = ggml_backend_reg_count(); i-- > 0;) {
        ggml_backend_reg_t backend = ggml_backend_reg_get(i);
        if (backend != ggml_backend_dev_backend_reg(cpu) &&
            backend != ggml_backend_dev_backend_reg(chosen)) {
            ggml_backend_unload(backend);
        }
    }
    blas = request.name == "blas" ? chosen : nullptr;
    selected = blas != nullptr ? cpu : chosen;
#ifndef QUANTGATE_WITHOUT_LLAMA
    llama_backend_init();
#endif
    return true;
}

/// ggml asks each variant in the same way; the answer's own code runs on any CPU.
bool serve(const ProbeVariant& request) {
    return platform::call_in_library(request.library, "ggml_backend_score") > 0;
}

ggml_backend_dev_t device() {
    return selected;
}

ggml_backend_dev_t second_device() {
    ggml_backend_reg_t backend = ggml_backend_dev_backend_reg(selected);
    return ggml_backend_reg_dev_get(backend,
                                    ggml_backend_reg_dev_get(backend, 0) == selected ? 1 : 0);
}

ggml_backend_dev_t blas_device() {
    return blas;
}

}  // namespace quantgate::adapter
