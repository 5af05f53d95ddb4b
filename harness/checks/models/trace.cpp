#include "harness/checks/models/trace.h"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "model/forward/multiply.h"

namespace quantgate {
namespace {

constexpr size_t kRows = 64;  // of each matrix's products, to bound memory
/// A sound product's error is at most about 1 on the scale of `excess`.
constexpr double kWrongProduct = 2;
/// Rounding of activations adds up to 1 or 2% through a pass.
constexpr double kWrongInput = 0.08;

struct Products {
    std::vector<float> inputs;
    std::vector<float> outputs;
    size_t rows = 0;
};

class Recorder {
  public:
    void observe(const Product& product) {
        const std::string tensor(product.tensor);
        if (!seen.contains(tensor)) {
            order.push_back(tensor);
        }
        if (Products& kept = seen[tensor][product.expert]; kept.rows < kRows) {
            kept.inputs.insert(kept.inputs.end(), product.input.begin(), product.input.end());
            kept.outputs.insert(kept.outputs.end(), product.output.begin(), product.output.end());
            ++kept.rows;
        }
    }

    std::vector<std::string> order;
    std::map<std::string, std::map<int64_t, Products>> seen;  ///< By tensor and expert.
};

/// The variance of rounding each input to 8 bits in blocks of 256, the coarsest activation
/// format, summed over the rows of each column.
std::vector<double> rounding_variance(const Products& products, int64_t columns) {
    std::vector<double> variance(columns);
    for (size_t row = 0; row < products.rows; ++row) {
        for (int64_t start = 0; start < columns; start += 256) {
            const auto block =
                std::span(products.inputs)
                    .subspan(row * columns + start, std::min<int64_t>(256, columns - start));
            const double step =
                std::abs(std::ranges::max(block, {}, [](float v) { return std::abs(v); })) / 127;
            std::for_each_n(variance.begin() + start, block.size(),
                            [&](double& sum) { sum += step * step / 12; });
        }
    }
    return variance;
}

/// The error of the build's products, over the error that rounding their inputs explains.
double excess(const TensorInfo& tensor, const WeightReader& reader,
              const std::map<int64_t, Products>& experts) {
    const int64_t columns = tensor.shape[0];
    const int64_t rows = tensor.shape[1];
    std::vector<float> weights(columns);
    double error = 0;
    double explained = 0;
    for (const auto& [expert, products] : experts) {
        const std::vector<double> variance = rounding_variance(products, columns);
        const auto count = static_cast<int64_t>(products.rows);
        std::vector<float> exact(count);
        for (int64_t row = 0; row < rows; ++row) {
            reader(tensor, (expert * rows + row) * columns, weights);
            multiply({products.inputs.data(), count, columns, columns},
                     {weights.data(), 1, columns, columns}, {exact.data(), count, 1, 1});
            for (int64_t i = 0; i < count; ++i) {
                error += std::pow(double{products.outputs[i * rows + row]} - exact[i], 2);
            }
            for (int64_t i = 0; i < columns; ++i) {
                explained += variance[i] * weights[i] * weights[i];
            }
        }
    }
    return std::isnan(error) ? INFINITY : error > 0 ? std::sqrt(error / explained) : 0;
}

/// The median over the rows, since a token that went to another expert is no fault.
double relative_error(const Products& products, std::span<const float> expected) {
    const size_t columns = products.inputs.size() / products.rows;
    std::vector<double> errors;
    for (size_t start = 0; start < std::min(products.inputs.size(), expected.size());
         start += columns) {
        double error = 0;
        double size = 0;
        for (size_t i = start; i < start + columns; ++i) {
            error += std::pow(double{products.inputs[i]} - expected[i], 2);
            size += double{expected[i]} * expected[i];
        }
        errors.push_back(std::isnan(error) ? INFINITY : error > 0 ? std::sqrt(error / size) : 0);
    }
    std::ranges::sort(errors);
    return errors.at(errors.size() / 2);
}

std::string operation_before(const std::string& tensor) {
    return tensor.ends_with("attn_output.weight") ? "attention"
           : tensor.ends_with("ffn_down.weight")  ? "activation function"
                                                  : "normalisation, or what feeds it";
}

}  // namespace

Divergence divergence_at(const std::string& tensor, const std::string& operation) {
    return {tensor, TensorInfo{.name = tensor}.layer(), operation};
}

Trace trace_kernels(const OpenModel& file, const std::vector<Token>& tokens,
                    const Settings& settings, Workspace& space) {
    Recorder recorder;
    Llama llama = file.load(settings, Watch{.outputs = true});
    space.worker.step("tracing the build");
    llama.decode(tokens, 0, 0, [&](const Product& product) { recorder.observe(product); });

    Metrics input_errors;
    if (unsupported(file.gguf()).empty() && settings.key_type == kF16 &&
        settings.value_type == kF16) {
        std::ignore =
            ForwardPass(file.gguf(), file.reader(), space.threads)
                .logits(
                    tokens, 0,
                    [&](const std::string& name, int /*expert*/, std::span<const float> rows) {
                        if (recorder.seen.contains(name) && file.gguf().find(name)->shape[2] == 1) {
                            input_errors[name] =
                                relative_error(recorder.seen[name].begin()->second, rows);
                        }
                    });
    }
    Trace trace{.order = recorder.order};
    for (const std::string& name : recorder.order) {
        const TensorInfo* tensor = file.gguf().find(name);
        space.worker.step("checking products");
        const double ratio =
            tensor == nullptr ? 0 : excess(*tensor, file.reader(), recorder.seen[name]);
        if (trace.divergence.tensor.empty() && input_errors[name] > kWrongInput) {
            trace.divergence = divergence_at(name, operation_before(name));
        }
        if (ratio > kWrongProduct) {
            trace.divergence =
                trace.divergence.tensor.empty()
                    ? divergence_at(name, tensor->shape[2] > 1 ? "expert matmul" : "matmul")
                    : trace.divergence;
            trace.suspects.push_back(
                {name,
                 fmt::format("its products are off by {:.1f} times what rounding explains", ratio),
                 ratio});
        }
    }
    std::ranges::stable_sort(trace.suspects, std::greater(), &Suspect::kld);
    std::ranges::for_each(trace.suspects,
                          [](Suspect& suspect) { suspect.kld = 0; });  // not estimated
    return trace;
}

}  // namespace quantgate
