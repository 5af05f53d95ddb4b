#pragma once

#include <unistd.h>

#include <cstdio>

#include "ggml-backend.h"
#include "harness/adapter/adapter.h"

namespace quantgate::adapter {

Ggml& ggml_side();
Llama& llama_side();
bool quantize_model(const char* source, const char* target, const Recipe& recipe);

/// The selected device. For BLAS it is the CPU, as BLAS has no memory of its own.
ggml_backend_dev_t device();

/// The BLAS device if it was selected, or null.
ggml_backend_dev_t blas_device();

/// Ends the worker. The driver reports the last lines of output as the case's fault.
[[noreturn]] inline void fail(const char* what) {
    std::fprintf(stderr, "\n%s\n", what);
    _exit(3);
}

}  // namespace quantgate::adapter
