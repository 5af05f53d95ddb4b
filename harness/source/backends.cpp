#include "harness/source/backends.h"

#include <algorithm>

#include "base/text.h"

namespace quantgate {
namespace {

const std::vector<OptionalBackend> kBackends = {
    {"HIP", "ggml-hip vendors/hip.h", "--cmake -DGGML_HIP=ON --device rocm0", "rocm",
     "*HIP* AMD_* RDNA* CDNA* GCN* __gfx* V_DOT2_*"},
    {"MUSA", "ggml-musa vendors/musa.h", "--cmake -DGGML_MUSA=ON --device musa0", "musa", "*MUSA*"},
    {"CUDA", "ggml-cuda", "--cmake -DGGML_CUDA=ON --device cuda0", "cuda rocm musa"},
    {"Vulkan", "ggml-vulkan vulkan-shaders", "--device lavapipe", "vulkan"},
    {"SYCL", "ggml-sycl",
     "--cmake -DGGML_SYCL=ON --cmake -DCMAKE_C_COMPILER=icx --cmake -DCMAKE_CXX_COMPILER=icpx "
     "--device sycl0",
     "sycl"},
    {"CANN", "ggml-cann", "--cmake -DGGML_CANN=ON --device cann0", "cann"},
    {"OpenCL", "ggml-opencl", "--cmake -DGGML_OPENCL=ON --device gpuopencl", "gpuopencl"},
    {"WebGPU", "ggml-webgpu", "--cmake -DGGML_WEBGPU=ON --device webgpu", "webgpu"},
    {"BLAS", "ggml-blas", "--cmake -DGGML_BLAS=ON --device blas", "blas"},
    {"Metal", "ggml-metal"},
    {"Hexagon", "ggml-hexagon"},
    {"KleidiAI", "kleidiai/", "--cmake -DGGML_CPU_KLEIDIAI=ON"},
    {"a SpacemiT CPU", "spacemit/", "--cmake -DGGML_CPU_RISCV64_SPACEMIT=ON"},
    {"an Arm CPU", "arch/arm/"},
    {"a LoongArch CPU", "arch/loongarch/"},
    {"a POWER CPU", "arch/powerpc/"},
    {"a RISC-V CPU", "arch/riscv/"},
    {"an s390x CPU", "arch/s390/"},
    {"WebAssembly", "arch/wasm/"},
    {"an x86 CPU", "arch/x86/"},
};

template <typename Test> const OptionalBackend* first_that(Test test) {
    const auto found = std::ranges::find_if(kBackends, test);
    return found == kBackends.end() ? nullptr : &*found;
}

/// Whether each alternative of the condition takes one of the macros.
bool takes_one_of(const std::string& macros, const std::string& condition) {
    const auto takes = [&](const std::string& term) {
        const std::vector<std::string> names = identifiers(term);
        return !contains(term, "!") && !names.empty() && matches_one_of(macros, names.front());
    };
    return !condition.empty() && !contains(condition, "!(") &&
           std::ranges::all_of(split(condition, '|'), [&](const std::string& alternative) {
               return std::ranges::any_of(split(alternative, '&'), takes);
           });
}

bool is_only_for(const OptionalBackend& backend, const Region& region) {
    return takes_one_of(backend.macros, region.condition) ||
           std::ranges::any_of(region.earlier, [&](const std::string& earlier) {
               return earlier.starts_with('!') && !contains(earlier, "&") &&
                      takes_one_of(backend.macros, earlier.substr(1));
           });
}

}  // namespace

bool OptionalBackend::runs_on(const std::string& device) const {
    return std::ranges::any_of(split(devices, ' '),
                               [&](const std::string& start) { return device.starts_with(start); });
}

const OptionalBackend* optional_backend_of(const std::string& path) {
    return first_that([&](const OptionalBackend& backend) {
        return std::ranges::any_of(split(backend.folders, ' '), [&](const std::string& folder) {
            return contains(path, folder);
        });
    });
}

const OptionalBackend* optional_backend_of(const EditedFile& file, int line) {
    const OptionalBackend* own = optional_backend_of(file.path);
    const std::vector<Region>& regions = file.outline.regions();
    for (int at = file.outline.region(line); at > 0 && own == optional_backend_named("CUDA");
         at = regions[at].parent) {
        if (const OptionalBackend* other = first_that([&](const OptionalBackend& backend) {
                return is_only_for(backend, regions[at]);
            })) {
            return other;
        }
    }
    return own;
}

const OptionalBackend* optional_backend_named(const std::string& name) {
    return first_that([&](const OptionalBackend& backend) { return backend.name == name; });
}

}  // namespace quantgate
