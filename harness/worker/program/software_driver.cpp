// Some of Vulkan's functions are wrapped for lavapipe.

#include <algorithm>
#include <cstdlib>
#include <thread>

#include "harness/worker/program/adapter.h"

#ifdef __GLIBC__
#include <dlfcn.h>

namespace quantgate::adapter {
namespace {

/// How VkPhysicalDeviceShaderIntegerDotProductProperties starts.
struct DotProperties {
    static constexpr int kType = 1000280001;

    int type;
    DotProperties* next;
    std::array<uint32_t, 6> accelerated;
};

void (*drivers_properties)(void*, DotProperties*) = nullptr;

/// It has integer dot products, but ggml uses them only where a driver calls them fast.
void claim_fast_dot(void* device, DotProperties* chain) {
    drivers_properties(device, chain);
    for (; chain != nullptr; chain = chain->next) {
        if (chain->type == DotProperties::kType) {
            chain->accelerated.fill(1);
        }
    }
}

int (*drivers_status)(void*, uint64_t) = nullptr;

/// ggml spins while it waits, and so takes half of the core on which the driver computes.
int rest_unless_done(void* device, uint64_t fence) {
    const int status = drivers_status(device, fence);
    std::this_thread::sleep_for(std::chrono::microseconds(status == 0 ? 0 : 200));
    return status;
}

/// VkShaderModuleCreateInfo.
struct ModuleInfo {
    int type;
    const void* next;
    uint32_t flags;
    size_t bytes;
    const uint32_t* code;
};

int (*drivers_creation)(void*, const ModuleInfo*, const void*, void*) = nullptr;

/// The driver takes many seconds to compile a shader whose loops it has unrolled.
int keep_loops(void* device, const ModuleInfo* info, const void* allocator, void* module) {
    constexpr uint32_t kPlainLoopMerge = (4 << 16) + 246;
    constexpr uint32_t kDontUnroll = 2;
    std::vector<uint32_t> code(info->code, info->code + info->bytes / 4);
    for (size_t at = 5; at + 3 < code.size(); at += std::max(code[at] >> 16, 1U)) {
        code[at + 3] = code[at] == kPlainLoopMerge ? kDontUnroll : code[at + 3];
    }
    ModuleInfo own = *info;
    own.code = code.data();
    return drivers_creation(device, &own, allocator, module);
}

template <typename Function> void* wrap(void* function, Function*& kept, Function* wrapper) {
    kept = reinterpret_cast<Function*>(function);
    return reinterpret_cast<void*>(wrapper);
}

}  // namespace
}  // namespace quantgate::adapter

// The build's libraries find this definition before the loader's.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" void* vkGetInstanceProcAddr(void* instance, const char* name) {
    using namespace quantgate::adapter;
    static const auto usual = reinterpret_cast<decltype(&vkGetInstanceProcAddr)>(
        dlsym(dlopen("libvulkan.so.1", RTLD_LAZY), "vkGetInstanceProcAddr"));
    void* function = usual(instance, name);
    const char* path = function != nullptr ? std::getenv(kLavapipeVariable) : nullptr;
    const std::string_view wanted = path != nullptr ? name : "";
    return wanted == "vkGetFenceStatus"       ? wrap(function, drivers_status, rest_unless_done)
           : wanted == "vkCreateShaderModule" ? wrap(function, drivers_creation, keep_loops)
           : wanted == "vkGetPhysicalDeviceProperties2" && std::string_view(path).ends_with("dot")
               ? wrap(function, drivers_properties, claim_fast_dot)
               : function;
}
#endif
