#include "model/forward/weights.h"

#include <atomic>
#include <future>

#include "base/error.h"

namespace quantgate::forward {

Matrix silu(const MatrixView& x, float sharpness) {
    return x.array() / (1 + (-sharpness * x.array()).exp());
}

void require_fit(bool fits, const std::string& tensor) {
    if (!fits) {
        throw Error("the shape of {} does not fit the model's hyperparameters", tensor);
    }
}

const TensorInfo& Weights::tensor(const std::string& name) const {
    if (!has(name)) {
        throw Error("the model lacks the tensor {}", name);
    }
    return *model_.find(name);
}

Matrix Weights::rows(const std::string& name, Index first, Index count, Index columns) const {
    const TensorInfo& from = tensor(name);
    require_fit(from.shape[0] == columns && (first + count) * columns <= from.elements, name);
    Matrix values(count, columns);
    reader_(from, first * columns, {values.data(), static_cast<size_t>(values.size())});
    return values;
}

Matrix Weights::linear(const std::string& name, const MatrixView& x, Index width,
                       Index expert) const {
    const TensorInfo& weights = tensor(name + ".weight");
    Matrix result(x.rows(), weights.shape[1]);
    require_fit(weights.shape[0] == x.cols() && expert < weights.shape[2] &&
                    (width == 0 || width == result.cols()),
                weights.name);
    apply(name, x, result, expert);
    return result;
}

void Weights::apply(const std::string& name, const MatrixView& x, Eigen::Ref<Matrix> result,
                    Index expert) const {
    const TensorInfo& weights = tensor(name + ".weight");
    if (tap_) {
        const Matrix packed = x;
        tap_(weights.name, static_cast<int>(expert),
             {packed.data(), static_cast<size_t>(packed.size())});
    }
    parallel((result.cols() + kPanel - 1) / kPanel, [&](Index panel) {
        const Index count = std::min(kPanel, result.cols() - panel * kPanel);
        multiply(in(x),
                 in(rows(weights.name, expert * result.cols() + panel * kPanel, count, x.cols())),
                 out(result.middleCols(panel * kPanel, count)));
    });
    add_bias(name, result, expert);
}

Matrix Weights::normalize(const std::string& name, Matrix x, Index parts) const {
    Eigen::Map<Matrix> pieces(x.data(), x.rows() * parts, x.cols() / parts);
    const Matrix gain = rows(name + ".weight", 0, 1, pieces.cols());
    for (auto row : pieces.rowwise()) {
        row.array() -= a_.gpt2 ? row.mean() : 0;
        row.array() *= gain.array() /
                       std::sqrt(row.squaredNorm() / static_cast<float>(row.size()) + a_.epsilon);
    }
    add_bias(name, x, 0);
    return x;
}

void Weights::add_bias(const std::string& name, Eigen::Ref<Matrix> x, Index expert) const {
    if (has(name + ".bias")) {
        x.rowwise() += rows(name + ".bias", expert, 1, x.cols()).row(0);
    }
}

void Weights::parallel(Index count, const std::function<void(Index)>& work) const {
    std::atomic<Index> next = 0;
    const auto drain = [&] {
        for (Index i = next++; i < count; i = next++) {
            work(i);
        }
    };
    std::vector<std::future<void>> helpers;  // they carry a reader's exception back
    while (std::ssize(helpers) + 1 < std::min<Index>(threads_, count)) {
        helpers.push_back(std::async(std::launch::async, drain));
    }
    drain();
    std::ranges::for_each(helpers, &std::future<void>::get);
}

}  // namespace quantgate::forward
