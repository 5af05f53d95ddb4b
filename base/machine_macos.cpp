#include <sys/sysctl.h>

#include <array>
#include <thread>

#include "base/machine.h"

namespace quantgate {
namespace {

template <typename T> T system_value(const char* name) {
    T value{};
    size_t size = sizeof value;
    sysctlbyname(name, &value, &size, nullptr, 0);
    return value;
}

}  // namespace

std::string cpu_model() {
    return system_value<std::array<char, 256>>("machdep.cpu.brand_string").data();
}

/// By Linux's names.
std::string cpu_features() {
    std::string features;
    for (const auto& [name, key] : {std::pair{"asimddp ", "hw.optional.arm.FEAT_DotProd"},
                                    {"i8mm ", "hw.optional.arm.FEAT_I8MM"},
                                    {"avx2 ", "hw.optional.avx2_0"}}) {
        features += system_value<int>(key) != 0 ? name : "";
    }
    return features;
}

int usable_cores() {
    const int fast = system_value<int>("hw.perflevel0.logicalcpu");
    return fast > 0 ? fast : static_cast<int>(std::thread::hardware_concurrency());
}

double memory_bytes() {
    return static_cast<double>(system_value<uint64_t>("hw.memsize"));
}

void keep_to_core(int /*number*/, int /*count*/) {}

void keep_freed_memory() {}

}  // namespace quantgate
