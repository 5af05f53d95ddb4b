// Keeps ggml's conversion to fp16 out of GCC's -fassociative-math. The conversion overflows by
// multiplying by 2^112 and then by 2^-110, which that option turns into one product by 4.
#pragma once

#ifdef __cplusplus
extern "C" {
#endif

static unsigned short ggml_compute_fp32_to_fp16(float)
    __attribute__((optimize("no-associative-math"), noinline));

#ifdef __cplusplus
}
#endif
