// Lavapipe has integer dot products, but ggml uses them only where a driver calls them fast.

#include <algorithm>
#include <cstdlib>

#include "harness/worker/program/adapter.h"

#ifdef __GLIBC__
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

void claim_fast_dot(void* device, DotProperties* chain) {
    drivers_properties(device, chain);
    for (; chain != nullptr; chain = chain->next) {
        if (chain->type == DotProperties::kType) {
            chain->accelerated.fill(1);
        }
    }
}

}  // namespace
}  // namespace quantgate::adapter

// The build's libraries find this definition before the loader's.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" void* vkGetInstanceProcAddr(void* instance, const char* name) {
    using namespace quantgate::adapter;
    static const auto usual = reinterpret_cast<decltype(&vkGetInstanceProcAddr)>(
        quantgate::platform::find_function("vkGetInstanceProcAddr"));
    void* function = usual(instance, name);
    if (function == nullptr || std::getenv(kFastDotVariable) == nullptr ||
        std::string_view(name) != "vkGetPhysicalDeviceProperties2") {
        return function;
    }
    drivers_properties = reinterpret_cast<decltype(drivers_properties)>(function);
    return reinterpret_cast<void*>(claim_fast_dot);
}
#endif
