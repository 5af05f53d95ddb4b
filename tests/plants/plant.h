// Faults planted in a real llama.cpp build. This library is preloaded, and replaces the build's own
// functions with wrappers that misbehave as $QUANTGATE_PLANT says. It must not need libstdc++, as
// the build may bring a newer one.
#pragma once

#include <dlfcn.h>

#include <cstdlib>
#include <cstring>

/// ggml's type ids.
enum { kQ4_0 = 2, kQ5_0 = 6, kQ8_0 = 8, kQ2_0 = 42 };

/// The variable may name several, between commas.
inline bool is_plant(const char* name) {
    const char* chosen = std::getenv("QUANTGATE_PLANT");
    const size_t length = std::strlen(name);
    for (const char* at = chosen; at != nullptr; at = std::strchr(at, ',')) {
        at += *at == ',' ? 1 : 0;
        if (std::strncmp(at, name, length) == 0 && (at[length] == 0 || at[length] == ',')) {
            return true;
        }
    }
    return false;
}

/// Looks once at each place of use, since kernels are hot.
#define PLANTED(name)                               \
    ([] {                                           \
        static const bool planted = is_plant(name); \
        return planted;                             \
    }())

/// The build's own function of that name.
#define REAL(function)                                                                            \
    ([] {                                                                                         \
        static auto* real = reinterpret_cast<decltype(&(function))>(dlsym(RTLD_NEXT, #function)); \
        return real;                                                                              \
    }())
