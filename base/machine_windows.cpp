#include <cpuid.h>
#include <windows.h>

#include <array>
#include <thread>

#include "base/files.h"
#include "base/machine.h"
#include "base/text.h"

namespace quantgate {

std::string cpu_model() {
    std::array<unsigned, 13> name{};
    for (size_t i = 0; i < 3; ++i) {
        __get_cpuid(0x80000002 + i, &name[4 * i], &name[4 * i + 1], &name[4 * i + 2],
                    &name[4 * i + 3]);
    }
    return std::string(trim(as_chars(name).data()));
}

std::string cpu_features() {
#define QUANTGATE_FEATURE(name) std::string(__builtin_cpu_supports(name) ? name " " : "")
    return replace_all(QUANTGATE_FEATURE("sse4.2"), ".", "_") + QUANTGATE_FEATURE("avx") +
           QUANTGATE_FEATURE("fma") + QUANTGATE_FEATURE("avx2") + QUANTGATE_FEATURE("avx512f") +
           QUANTGATE_FEATURE("avx512bw") + QUANTGATE_FEATURE("avx512vnni");
}

int usable_cores() {
    return static_cast<int>(std::max(1U, std::thread::hardware_concurrency()));
}

double memory_bytes() {
    MEMORYSTATUSEX memory{.dwLength = sizeof memory};
    GlobalMemoryStatusEx(&memory);
    return static_cast<double>(memory.ullTotalPhys);
}

void keep_to_core(int /*number*/, int /*count*/) {}

void keep_freed_memory() {}

}  // namespace quantgate
