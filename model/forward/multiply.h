#pragma once

#include <cstdint>

namespace quantgate {

/// A row-major matrix inside some array.
template <typename T> struct Strided {
    T* data;
    int64_t rows;
    int64_t columns;
    int64_t stride;
};

using MultiplyFunction = void(Strided<const float> a, Strided<const float> b, Strided<float> out);

/// out = a * transpose(b), with the widest vector unit that the CPU has.
MultiplyFunction multiply;

/// multiply_kernel.cpp, compiled for each instruction set.
MultiplyFunction multiply_plain, multiply_avx2, multiply_avx512;

}  // namespace quantgate
