#include "model/forward/multiply.h"

namespace quantgate {

void multiply(Strided<const float> a, Strided<const float> b, Strided<float> out) {
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq")) {
        return multiply_avx512(a, b, out);
    }
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
        return multiply_avx2(a, b, out);
    }
#endif
    multiply_plain(a, b, out);
}

}  // namespace quantgate
