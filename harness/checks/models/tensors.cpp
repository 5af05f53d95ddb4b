#include "harness/checks/models/tensors.h"

#include <algorithm>
#include <cmath>

#include <fmt/ranges.h>

#include "base/text.h"
#include "harness/checks/models/weight_audit.h"
#include "harness/checks/models/worker_team.h"
#include "harness/run/case.h"
#include "model/kinship.h"
#include "quant/random.h"

namespace quantgate {
namespace {

/// In a sound mix, a preset's own kind of type holds well over this share of the layers' weights.
/// Embeddings do not count: they get other types by design, and can be most of a small model.
constexpr double kLeastNominalShare = 0.25;

constexpr size_t kMostNamed = 12;

/// Beyond that, they would wait for memory.
constexpr int kMostReaders = 8;

/// The types that a preset is named for. IQ2_S is made of iq2_xs, so relatives count, but not
/// those of another block size: iq4_nl is what IQ4_XS falls back to.
std::vector<Type> nominal_types(const Capabilities& build, const std::string& preset) {
    std::vector<Type> types = build.relatives(preset);
    const auto namesake = std::ranges::find_if(
        types, [&](const Type& t) { return lower(preset).starts_with(lower(t.name)); });
    if (namesake != types.end()) {
        std::erase_if(types, [block = namesake->block](const Type& t) { return t.block != block; });
    }
    return types;
}

/// What quantizing did to a tensor's values, as TensorRecord has it.
struct Damage {
    double error = 0;
    std::optional<double> signed_error;
    std::string finding;  ///< Of an audit.
};

/// Fixed, and unrelated to any model's structure.
float sign_at(uint64_t place) {
    return (Random(place, "sign").next() & 1) != 0 ? 1 : -1;
}

/// So many of a tensor's rows as they are in the source, with its scales.
void read_originals(const std::vector<Rows>& origin, const TensorInfo& tensor, int64_t row,
                    std::span<float> out, const Gguf& source, const WeightReader& reader) {
    const int64_t columns = tensor.shape[0];
    while (!out.empty()) {
        const int64_t matrix = row / tensor.shape[1];
        int64_t within = row % tensor.shape[1];
        auto part = origin.begin();
        for (; within >= part->count; ++part) {
            within -= part->count;
        }
        const auto some = out.first(std::min<size_t>(out.size(), (part->count - within) * columns));
        reader(*part->tensor, (matrix * part->tensor->shape[1] + part->first + within) * columns,
               some);
        if (const float scale = scale_of(source, *part->tensor, matrix % tensor.shape[2]);
            scale != 1) {
            std::ranges::for_each(some, [&](float& value) { value *= scale; });
        }
        row += std::ssize(some) / columns;
        out = out.subspan(some.size());
    }
}

Damage measure_damage(const TensorInfo& tensor, const std::vector<Rows>& origin,
                      const OpenModel& file, const Imatrix& imatrix, Worker& worker,
                      const Capabilities& build) {
    if (origin.empty()) {
        return {};
    }
    const TensorInfo& source = *origin.front().tensor;
    const Type type = build.type(tensor);
    if (tensor.is_integer() || source.is_integer()) {
        const size_t size = type.size_of(tensor.elements);
        return {.finding = source.type == tensor.type && file.gguf().data(tensor, size) !=
                                                             file.source().data(source, size)
                               ? "has other values"
                               : ""};
    }
    // A scale counts through the matrix that it is for.
    std::optional<WeightAudit> audit;
    if (file.is_upload() && !tensor.name.ends_with(".scale")) {
        audit.emplace(tensor, type, build.type(source));
    }
    const auto importance = imatrix.find(tensor.name);
    const int64_t columns = tensor.shape[0];
    const int64_t rows = tensor.elements / columns;
    const int64_t at_once = static_cast<int64_t>(protocol::kBulkValues) / columns + 1;
    std::vector<float> originals;
    std::vector<float> decodings;
    const std::vector<float> ones(columns, 1);
    const float* weights = nullptr;
    std::vector<float> signed_roots(columns);
    float scale = 1;
    double signal = 0;
    double noise = 0;
    double signed_error = 0;
    for (int64_t row = 0; row < rows; ++row) {
        if (row % at_once == 0) {
            originals.resize(std::min(at_once, rows - row) * columns);
            decodings.resize(originals.size());
            read_originals(origin, tensor, row, originals, file.source(),
                           source_reader(file.source(), worker, build));
            build_reader(file.gguf(), worker, build)(tensor, row * columns, decodings);
        }
        if (row % tensor.shape[1] == 0) {
            const int64_t expert = row / tensor.shape[1] % tensor.shape[2];
            weights =
                importance == imatrix.end() ? ones.data() : &importance->second[expert * columns];
            for (int64_t i = 0; i < columns; ++i) {
                signed_roots[i] = sign_at(i) * std::sqrt(weights[i]);
            }
            scale = scale_of(file.gguf(), tensor, expert);
        }
        const float* original = &originals[row % at_once * columns];
        float* decoded = &decodings[row % at_once * columns];
        double sum = 0;
#pragma omp simd reduction(+ : signal, noise, sum)
        for (int64_t i = 0; i < columns; ++i) {
            const float value = original[i];
            const double gap = (decoded[i] *= scale) - value;
            signal += double{weights[i]} * value * value;
            noise += weights[i] * gap * gap;
            sum += signed_roots[i] * gap;
        }
        signed_error += sign_at(columns + row) * sum;
        if (audit) {
            audit->take({original, ones.size()}, {decoded, ones.size()});
        }
    }
    return {signal > 0 || !std::isfinite(noise) ? std::sqrt(noise / signal) : 0,
            noise > 0 ? std::optional(signed_error / std::sqrt(noise)) : std::nullopt,
            audit ? audit->finding() : ""};
}

/// Without an output matrix, llama.cpp takes the embeddings for it.
bool has_lost_output(const OpenModel& file, Workspace& space) {
    const TensorInfo* output = file.source().find("output.weight");
    const TensorInfo* embeddings = file.gguf().find("token_embd.weight");
    return output != nullptr && embeddings != nullptr &&
           file.gguf().find(output->name) == nullptr &&
           (output->shape != embeddings->shape ||
            !measure_damage(*embeddings, {{output, 0, output->shape[1]}}, file, {}, space.worker,
                            space.build)
                 .finding.empty());
}

/// In the file's order, as are the audit's findings.
std::vector<TensorRecord> read_tensors(const OpenModel& file, Workspace& space,
                                       std::vector<std::string>& findings) {
    const std::vector<TensorInfo>& tensors = file.gguf().tensors();
    const Imatrix imatrix = file.imatrix();
    std::vector<TensorRecord> records(tensors.size());
    findings.resize(tensors.size());
    // A million weights take about as long as starting a worker.
    const int worthwhile = static_cast<int>(megaweights_of(file.source()));
    WorkerTeam(std::min({space.threads, kMostReaders, worthwhile}), space)
        .deal(0, static_cast<int>(tensors.size()), [&](Worker& worker, int index) {
            const TensorInfo& tensor = tensors[index];
            const Type type = space.build.type(tensor);
            const std::string_view data = file.gguf().data(tensor, type.size_of(tensor.elements));
            worker.step("reading the tensors");
            const auto [error, signed_error, finding] =
                measure_damage(tensor, origin_of(tensor, file.gguf(), file.source()), file, imatrix,
                               worker, space.build);
            records[index] = {type.name, sha256(data), error, signed_error};
            findings[index] =
                finding.empty() ? "" : fmt::format("{} ({}) {}", tensor.name, type.name, finding);
            file.gguf().release();
            file.source().release();
            return true;
        });
    std::erase(findings, "");
    if (file.is_upload() && has_lost_output(file, space)) {
        findings.insert(findings.begin(),
                        "it lacks output.weight, of which its embeddings are no copy");
    }
    return records;
}

Result count_tensors(const OpenModel& file, const std::string& preset, bool has_source,
                     Workspace& space) {
    const std::vector<Type> own_types = nominal_types(space.build, preset);
    std::vector<std::string> findings;
    const std::vector<TensorRecord> records = read_tensors(file, space, findings);
    Result result;
    if (const size_t count = findings.size(); count > 0) {
        findings.resize(std::min(count, kMostNamed));
        result.fail(
            {kDamagedWeights,
             fmt::format(
                 "{}{}", fmt::join(findings, "; "),
                 count > kMostNamed ? fmt::format("; and {} more", count - kMostNamed) : "")});
    }
    double bytes = 0;
    double weights = 0;
    double in_layers = 0;
    double nominal = 0;
    double unfit = 0;
    for (auto record = records.begin(); const TensorInfo& tensor : file.gguf().tensors()) {
        const Type type = space.build.type(tensor);
        const bool finite = std::isfinite(record->error);
        if (!finite) {
            result.fail({"non-finite value", fmt::format("{} ({}) decodes to NaN or infinity",
                                                         tensor.name, type.name)});
        }
        result.tensors[tensor.name] =
            finite && has_source ? *record : TensorRecord{type.name, record->sha256};
        ++record;
        bytes += static_cast<double>(type.size_of(tensor.elements));
        weights += static_cast<double>(tensor.elements);
        if (tensor.name.starts_with("blk.")) {
            const auto count = static_cast<double>(tensor.elements);
            in_layers += count;
            nominal += std::ranges::count(own_types, type.id, &Type::id) > 0 ? count : 0;
            unfit +=
                !own_types.empty() && tensor.shape[0] % own_types.front().block != 0 ? count : 0;
        }
    }
    Sha256 all;
    for (const auto& [name, tensor] : result.tensors) {
        all.add(fmt::format("{} {} {}\n", name, tensor.type, tensor.sha256));
    }
    result.hashes["tensors"] = all.finish();
    result.figures = Scores{.size_bytes = bytes, .bits_per_weight = 8 * bytes / weights};
    if (nominal < kLeastNominalShare * in_layers && 2 * unfit > in_layers) {
        result.warning = fmt::format("{:.0f}% of the layers' weights have a fallback type, as "
                                     "their rows are no multiple of {}",
                                     100 * unfit / in_layers, own_types.front().block);
    } else if (!own_types.empty() && !file.is_upload() &&
               nominal < kLeastNominalShare * in_layers) {
        result.warning = fmt::format(
            "{:.0f}% of the layers' weights got the preset's own type, so it was hardly tested",
            100 * nominal / in_layers);
    }
    return result;
}

}  // namespace

Result measure_tensors(const OpenModel& file, const std::string& preset, bool has_source,
                       Workspace& space) {
    const auto count = [&](Workspace& own) { return count_tensors(file, preset, has_source, own); };
    return !file.identity()
               ? count(space)
               : kept_result(
                     {Subject::Code::quantizing,
                      cache_key("tensors", file.identity(), file.imatrix(), preset, has_source),
                      /*by_llama=*/false},
                     space, count);
}

}  // namespace quantgate
