// The adapter's entry point and its choice of device.

#include <strings.h>

#include <string>

#include "harness/adapter/internal.h"
#include "llama.h"

namespace quantgate::adapter {
namespace {

class Devices final : public Adapter {
  public:
    Ggml& ggml() override { return ggml_side(); }
    Llama& llama() override { return llama_side(); }

    const char* start(const char* folder, const char* cpu_library) override {
        if (*cpu_library != 0) {
            ggml_backend_load(cpu_library);
        } else if (ggml_backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_CPU) == nullptr) {
            ggml_backend_load_all_from_path(folder);
        }
        for (size_t i = 0; i < ggml_backend_dev_count(); ++i) {
            ggml_backend_dev_t one = ggml_backend_dev_get(i);
            const auto kind = ggml_backend_dev_type(one);
            const bool gpu =
                kind != GGML_BACKEND_DEVICE_TYPE_CPU && kind != GGML_BACKEND_DEVICE_TYPE_ACCEL;
            offered_.append(ggml_backend_dev_name(one)).append(gpu ? "\tgpu\t" : "\tother\t");
            offered_.append(ggml_backend_dev_description(one)).append("\n");
        }
        return offered_.c_str();
    }

    bool select(const char* name) override {
        ggml_backend_dev_t cpu = ggml_backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_CPU);
        ggml_backend_dev_t chosen = find(name);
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
        blas = strcasecmp(name, "blas") == 0 ? chosen : nullptr;
        selected = blas != nullptr ? cpu : chosen;
        llama_backend_init();
        return true;
    }

    ggml_backend_dev_t selected = nullptr;
    ggml_backend_dev_t blas = nullptr;

  private:
    static ggml_backend_dev_t find(const char* name) {
        for (size_t i = 0; i < ggml_backend_dev_count(); ++i) {
            const char* candidate = ggml_backend_dev_name(ggml_backend_dev_get(i));
            if (strcasecmp(candidate, name) == 0) {
                return ggml_backend_dev_get(i);
            }
        }
        return nullptr;
    }

    std::string offered_;
};

Devices devices;

}  // namespace

ggml_backend_dev_t device() {
    return devices.selected;
}

ggml_backend_dev_t blas_device() {
    return devices.blas;
}

}  // namespace quantgate::adapter

quantgate::Adapter* quantgate_adapter() {
    return &quantgate::adapter::devices;
}
