// Each compilation renames the Eigen namespace, so that the linker cannot mix instruction sets.
// For the same reason this file must use nothing else that is inline.

#include <Eigen/Core>

#include "model/forward/multiply.h"

namespace quantgate {

void QUANTGATE_MULTIPLY(Strided<const float> a, Strided<const float> b, Strided<float> out) {
    using Matrix = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
    using Input = Eigen::Map<const Matrix, 0, Eigen::OuterStride<>>;
    Eigen::Map<Matrix, 0, Eigen::OuterStride<>>(out.data, out.rows, out.columns, {out.stride})
        .noalias() = Input(a.data, a.rows, a.columns, {a.stride}) *
                     Input(b.data, b.rows, b.columns, {b.stride}).transpose();
}

}  // namespace quantgate
