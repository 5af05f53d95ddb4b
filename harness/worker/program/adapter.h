#pragma once

// The worker: a small program, compiled on first use against the build under test. The files beside
// this one are the only code that includes llama.h or ggml.h. They need no other library.
//
// They are compiled as one, with main.cpp last, which answers each request that has a `serve` by
// then.

#include <chrono>
#include <ctime>

#include "ggml-backend.h"
#include "harness/worker/channel.h"
#include "harness/worker/program/platform.h"
#include "harness/worker/protocol.h"

// The macro adds the argument that ik_llama.cpp's ggml_quantize_chunk has at its end.
#ifdef QUANTGATE_IK_LLAMA
#include "harness/worker/program/ik_llama.h"
#define QUANTGATE_USER_DATA(argument) , argument
#else
#define QUANTGATE_USER_DATA(argument)
#endif

namespace quantgate::adapter {

using namespace protocol;

/// These call the driver back, from one thread at a time.
Done call_back(const Products& message);
CachedTensor call_back(const TensorPiece& message);
Done call_back(const TensorBytes& message);
Done call_back(const NodeBegins& message);
Done call_back(const NodeEnds& message);

/// The scheduler's callback that SeparateNodes steers. Null where nodes cannot be shown.
inline ggml_backend_sched_eval_callback node_separator = nullptr;

/// The selected device. For BLAS it is the CPU, as BLAS has no memory of its own.
ggml_backend_dev_t device();

/// The BLAS device if it was selected, or null.
ggml_backend_dev_t blas_device();
/// Another of the selected one's backend, which must have one.
ggml_backend_dev_t second_device();

/// Ends the session. The driver reports the last lines of output as the case's fault.
[[noreturn]] void fail(const char* what);

inline ggml_type native(int id) {
    return static_cast<ggml_type>(id);
}

template <typename Function> Function extension(ggml_backend_dev_t owner, const char* name) {
    return reinterpret_cast<Function>(
        ggml_backend_reg_get_proc_address(ggml_backend_dev_backend_reg(owner), name));
}

/// As llama.cpp has attention do.
template <typename Tensor> Tensor* accumulate_in_f32(Tensor* attention) {
    if constexpr (requires { ggml_prec_set_acc(attention, GGML_PREC_F32); }) {
        ggml_prec_set_acc(attention, GGML_PREC_F32);
    } else {
        ggml_flash_attn_ext_set_prec(attention, GGML_PREC_F32);
    }
    return attention;
}

/// Turns a tensor's bytes from the protocol's order to the build's, or back, where they lie.
inline void turn_values(int type, std::span<const char> bytes) {
    if (ggml_blck_size(native(type)) == 1) {
        const size_t size = ggml_type_size(native(type));
        wire::turn(const_cast<char*>(bytes.data()), bytes.size() / size, size);
    }
}

/// Once to warm up, then timed.
template <typename Work> double seconds_for(int64_t repeats, bool on_one_thread, Work work) {
    if (on_one_thread) {
        platform::stay_on_one_core();  // cores differ, and two builds might each keep to their own
    }
    // CPU time leaves out the turns of other programs.
    const auto now = [&] {
        return on_one_thread ? static_cast<double>(std::clock()) / CLOCKS_PER_SEC
                             : std::chrono::duration<double>(
                                   std::chrono::steady_clock::now().time_since_epoch())
                                   .count();
    };
    work();
    const double start = now();
    for (int64_t i = 0; i < repeats; ++i) {
        work();
    }
    return now() - start;
}

}  // namespace quantgate::adapter
