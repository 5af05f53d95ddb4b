#pragma once

// A model's tensors, as the operations that the layers apply.

#include <Eigen/Core>

#include "model/forward/forward.h"
#include "model/forward/multiply.h"

namespace quantgate::forward {

using Eigen::Index;
/// A row for each token.
using Matrix = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
using MatrixView = Eigen::Ref<const Matrix>;

/// Rows of weights, or queries, in one piece of work. Fixed, so that threads change no sum.
constexpr Index kPanel = 128;

template <typename Block> Strided<const float> in(const Block& m) {
    return {m.data(), m.rows(), m.cols(), m.outerStride()};
}

template <typename Block> Strided<float> out(Block&& m) {
    return {m.data(), m.rows(), m.cols(), m.outerStride()};
}

/// x times the logistic function of `sharpness` times x.
Matrix silu(const MatrixView& x, float sharpness = 1);

/// Throws unless the model's tensors fit each other.
void require_fit(bool fits, const std::string& tensor);

class Weights {
  public:
    /// All must outlive it.
    Weights(const Gguf& model, const WeightReader& reader, const Architecture& architecture,
            int threads, const InputTap& tap)
        : model_(model), reader_(reader), a_(architecture), threads_(threads), tap_(tap) {}

    [[nodiscard]] const Architecture& architecture() const { return a_; }
    [[nodiscard]] bool has(const std::string& name) const { return model_.find(name) != nullptr; }
    [[nodiscard]] const TensorInfo& tensor(const std::string& name) const;

    [[nodiscard]] Matrix rows(const std::string& name, Index first, Index count,
                              Index columns) const;

    /// x times one of a tensor's matrices, plus its bias if it has one. `width` is checked, unless
    /// it is 0.
    [[nodiscard]] Matrix linear(const std::string& name, const MatrixView& x, Index width = 0,
                                Index expert = 0) const;
    void apply(const std::string& name, const MatrixView& x, Eigen::Ref<Matrix> result,
               Index expert) const;

    /// Normalises each of the equal parts of each row.
    [[nodiscard]] Matrix normalize(const std::string& name, Matrix x, Index parts = 1) const;

    void parallel(Index count, const std::function<void(Index)>& work) const;

  private:
    void add_bias(const std::string& name, Eigen::Ref<Matrix> x, Index expert) const;

    const Gguf& model_;
    const WeightReader& reader_;
    const Architecture& a_;
    int threads_;
    const InputTap& tap_;
};

}  // namespace quantgate::forward
