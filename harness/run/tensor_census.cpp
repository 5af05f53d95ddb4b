#include "harness/run/tensor_census.h"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "base/sha256.h"
#include "base/text.h"
#include "harness/run/codec.h"

namespace quantgate {
namespace {

/// In a sound mix, a preset's own kind of type holds well over this share of the layers' weights.
/// Embeddings do not count: they get other types by design, and can be most of a small model.
constexpr double kLeastNominalShare = 0.25;

/// The types that a preset is named for. IQ2_S is made of iq2_xs, so relatives count, but not
/// those of another block size: iq4_nl is what IQ4_XS falls back to.
std::vector<Type> nominal_types(const Offer& offer, const std::string& preset) {
    std::vector<Type> types = offer.relatives(preset);
    const auto namesake = std::ranges::find_if(
        types, [&](const Type& t) { return lower(preset).starts_with(lower(t.name())); });
    if (namesake != types.end()) {
        std::erase_if(types, [block = namesake->block](const Type& t) { return t.block != block; });
    }
    return types;
}

/// The importance-weighted root mean square error, as a fraction of the weights' own.
double tensor_error(const TensorInfo& tensor, const WeightReader& reader, const Subject& subject,
                    const WeightReader& source_weights) {
    const TensorInfo* source = subject.file->find(tensor.name);
    if (source == nullptr || source->shape != tensor.shape) {
        return 0;
    }
    const auto importance = subject.imatrix.find(tensor.name);
    const int64_t columns = tensor.shape[0];
    std::vector<float> original(columns);
    std::vector<float> decoded(columns);
    const std::vector<float> ones(columns, 1);
    double signal = 0;
    double noise = 0;
    for (int64_t row = 0; row < tensor.elements / columns; ++row) {
        source_weights(*source, row * columns, original);
        reader(tensor, row * columns, decoded);
        const int64_t offset = row / tensor.shape[1] % tensor.shape[2] * columns;
        const float* weights =
            importance == subject.imatrix.end() ? ones.data() : &importance->second[offset];
#pragma omp simd reduction(+ : signal, noise)
        for (int64_t i = 0; i < columns; ++i) {
            const double gap = decoded[i] - original[i];
            signal += double{weights[i]} * original[i] * original[i];
            noise += weights[i] * gap * gap;
        }
    }
    return signal > 0 || !std::isfinite(noise) ? std::sqrt(noise / signal) : 0;
}

Result count_tensors(Worker& worker, const PresetFile& file, const Subject& subject,
                     const Offer& offer, const std::string& preset) {
    const std::vector<Type> own_types =
        nominal_types(offer, subject.mix(preset) != nullptr ? "" : type_of(subject, preset));
    Result result;
    const bool has_source =
        subject.reference == Reference::independent || subject.reference == Reference::build;
    double bytes = 0;
    double weights = 0;
    double in_layers = 0;
    double nominal = 0;
    for (const TensorInfo& tensor : file.gguf().tensors()) {
        const Type& type = offer.type(static_cast<int>(tensor.type));
        const std::string_view data = file.gguf().data(tensor, type.size_of(tensor.elements));
        const double error = tensor_error(tensor, file.reader(), subject,
                                          source_reader(*subject.file, offer, worker));
        if (!std::isfinite(error)) {
            result.fail({"non-finite value", fmt::format("{} ({}) decodes to NaN or infinity",
                                                         tensor.name, type.name())});
        }
        result.tensors[tensor.name] = {type.name(), sha256(data),
                                       std::isfinite(error) && has_source ? error : 0};
        file.gguf().release();
        subject.file->release();
        bytes += static_cast<double>(data.size());
        weights += static_cast<double>(tensor.elements);
        if (tensor.name.starts_with("blk.")) {
            const auto count = static_cast<double>(tensor.elements);
            in_layers += count;
            nominal += std::ranges::count(own_types, type.id, &Type::id) > 0 ? count : 0;
        }
    }
    Sha256 all;
    for (const auto& [name, tensor] : result.tensors) {
        all.add(fmt::format("{} {} {}\n", name, tensor.type, tensor.sha256));
    }
    result.hashes["tensors"] = all.finish();
    result.metrics = {{"size_bytes", bytes}, {"bits_per_weight", 8 * bytes / weights}};
    if (!own_types.empty() && nominal < kLeastNominalShare * in_layers) {
        result.warning = fmt::format(
            "{:.0f}% of the layers' weights got the preset's own type, so it was hardly tested",
            100 * nominal / in_layers);
    }
    return result;
}

}  // namespace

Result take_census(Worker& worker, const PresetFile& file, const Subject& subject,
                   const Offer& offer, const std::string& preset) {
    const Cache& cache = *worker.target().cache;
    const std::string key = cache_key({"census", file.identity().value_or("")});
    if (const auto cached = file.identity() ? cache.get(key) : std::nullopt) {
        return decode<Result>(*cached);
    }
    Result result = count_tensors(worker, file, subject, offer, preset);
    if (file.identity() && result.status == Status::ok) {
        cache.put(key, encode(result));
    }
    return result;
}

}  // namespace quantgate
