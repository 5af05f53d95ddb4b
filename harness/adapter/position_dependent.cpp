// Only for static builds. Their objects are compiled for an executable, and expect the C library's
// variables within reach of a 32-bit offset, so the adapter holds its own copies.

#include <dlfcn.h>

extern "C" {
void* stderr = nullptr;
void* stdout = nullptr;
char __libc_single_threaded = 0;
}

[[gnu::constructor(101)]] static void copy_streams() {
    stderr = *static_cast<void**>(dlsym(RTLD_DEFAULT, "stderr"));
    stdout = *static_cast<void**>(dlsym(RTLD_DEFAULT, "stdout"));
}
