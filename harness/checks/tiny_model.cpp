#include "harness/checks/tiny_model.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/text.h"

namespace quantgate {
namespace {

/// Values that keep activations near 1, and that the tensor's operation is defined for.
std::vector<float> seeded_values(const protocol::TensorShape& tensor) {
    const auto is = [&](const char* part) { return tensor.name.find(part) != std::string::npos; };
    const std::vector<int64_t>& shape = tensor.shape;
    std::vector<float> values(
        std::reduce(shape.begin(), shape.end(), size_t{1}, std::multiplies()));
    const bool vector = std::ssize(values) == shape[0];
    const bool factor = !is(".bias") && (vector || is("norm"));
    const float centre = tensor.name.ends_with("ssm_a") ? -1.0F : factor ? 1.0F : 0.0F;
    const float spread = centre != 0 || vector ? 0.1F : 1 / std::sqrt(static_cast<float>(shape[0]));
    Random random(0, tensor.name);
    std::ranges::generate(values, [&] { return centre + spread * random.bell(); });
    return values;
}

}  // namespace

std::vector<protocol::TensorShape> list_tensors(const std::string& architecture,
                                                const TinyModel& model, Worker& worker,
                                                const fs::path& path) {
    write_gguf(path, metadata_for(architecture, model.keys), {});
    worker.step("listing the tensors");
    return worker.call(protocol::ListTensors{path.string()});
}

std::vector<GgufTensor> make_tiny_model(const std::string& architecture, const TinyModel& model,
                                        Worker& worker, const fs::path& path) {
    std::map<std::string, protocol::TensorShape> by_name;
    for (const protocol::TensorShape& tensor : list_tensors(architecture, model, worker, path)) {
        by_name[tensor.name] = tensor;
    }
    std::vector<GgufTensor> tensors;
    for (const auto& [name, tensor] : by_name) {
        if (std::ranges::none_of(model.without, [&, &name = name](const std::string& part) {
                return contains(name, part);
            })) {
            tensors.push_back(tensor_of(name, tensor.shape, seeded_values(tensor)));
        }
    }
    write_gguf(path, metadata_for(architecture, model.keys), tensors);
    return tensors;
}

std::vector<GgufTensor> with_fused_attention(std::vector<GgufTensor> tensors) {
    for (GgufTensor& query : tensors) {
        const auto named = [&](const char* part) {
            return replace_all(query.name, ".attn_q.", part);
        };
        const auto find = [&](const char* part) {
            return std::ranges::find(tensors, named(part), &GgufTensor::name);
        };
        if (matches_one_of("*.attn_q.weight *.attn_q.bias", query.name) &&
            find(".attn_qkv.") == tensors.end() && find(".attn_k.") != tensors.end() &&
            find(".attn_v.") != tensors.end()) {
            for (const auto other : {find(".attn_k."), find(".attn_v.")}) {
                query.shape.back() += other->shape.back();
                query.data.insert(query.data.end(), other->data.begin(), other->data.end());
                other->name.clear();
            }
            query.name = named(".attn_qkv.");
        }
    }
    std::erase_if(tensors, [](const GgufTensor& tensor) { return tensor.name.empty(); });
    return tensors;
}

GgufTensor tensor_of(std::string name, std::vector<int64_t> shape, std::span<const float> values) {
    return {std::move(name),
            kF32,
            std::move(shape),
            {as_chars(values).begin(), as_chars(values).end()}};
}

std::vector<Token> random_tokens(Random& random, int count) {
    std::vector<Token> tokens(count);
    std::ranges::generate(tokens, [&] { return random.between(0, 127); });
    return tokens;
}

double disagreement(const Logits& expected, const Logits& logits) {
    double gaps = 0;
    double spread = 0;
    for (size_t i = 0; i < expected.rows(); ++i) {
        const std::span<const float> row = expected.row(i);
        const double mean =
            std::reduce(row.begin(), row.end(), 0.0) / static_cast<double>(row.size());
        for (size_t j = 0; j < row.size(); ++j) {
            gaps += std::pow(double{logits.row(i)[j]} - row[j], 2);
            spread += std::pow(row[j] - mean, 2);
        }
    }
    return std::sqrt(gaps / spread);
}

double add_sums(Logits logits, const std::string& name, Random& signs, Metrics& sums,
                Sha256& hash) {
    // Some models forbid tokens with a logit that would swamp the rest.
    std::ranges::replace_if(
        logits.values, [](float logit) { return logit < -1e6F; }, 0);
    const double scale = 1 / std::sqrt(logits.values.size());
    std::array<double, kSumsOfAText> own{};
    double squares = 0;
    for (const float logit : logits.values) {
        squares += double{logit} * logit;
        for (double& sum : own) {
            sum += signs.sign() * logit * scale;
        }
    }
    if (!(squares > 0 && std::isfinite(squares))) {
        throw BuildFailure({"non-finite value", "the values are all 0, or not finite"});
    }
    hash.add(logits.values);
    for (int i = 0; i < kSumsOfAText; ++i) {
        sums[name + std::to_string(i)] = own.at(i);
    }
    return std::sqrt(squares) * scale;
}

Result does_not_run(const std::string& why) {
    return {.status = Status::absent, .detail = "its tiny model does not run unquantized: " + why};
}

}  // namespace quantgate
