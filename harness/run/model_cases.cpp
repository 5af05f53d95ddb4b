#include "harness/run/model_cases.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/error.h"
#include "base/sha256.h"
#include "base/text.h"
#include "harness/run/codec.h"

namespace quantgate {
namespace {

/// Smaller models' quantized files are kept until the run ends, for further chunks.
constexpr double kKeptMegaweights = 16;
/// In a sound mix, a preset's own kind of type holds well over this share of the weights.
constexpr double kLeastNominalShare = 0.25;

fs::path reference_file(const Subject& subject) {
    return subject.folder / "reference.f32";
}

bool all_finite(std::span<const float> values) {
    return std::ranges::all_of(values, [](float value) { return std::isfinite(value); });
}

/// Calls `visit(position, logits)` for each scored position of a chunk.
template <typename Visitor>
void decode_chunk(Worker& worker, const Subject& subject, int index, Visitor visit) {
    const Chunks& chunks = subject.chunks;
    Llama& llama = worker.start().llama();
    worker.pulse().step(fmt::format("decoding chunk {}", index));
    llama.decode(chunks.chunk(index), chunks.first_scored());
    for (int position = chunks.first_scored(); position < chunks.context - 1; ++position) {
        const std::span<const float> logits = llama.logits(position);
        if (logits.size() != subject.vocabulary) {
            throw Error("{} has {} tokens, but the build gives {} logits",
                        subject.spec.file.string(), subject.vocabulary, logits.size());
        }
        visit(position, logits);
    }
}

void load(Worker& worker, const Subject& subject, const fs::path& file) {
    Llama& llama = worker.start().llama();
    worker.pulse().step("loading the model");
    llama.load(file.c_str(), subject.chunks.context, worker.threads(), nullptr);
}

ChunkRecord record_of(std::span<const TokenScore> scores) {
    ChunkRecord record;
    for (const TokenScore& score : scores) {
        record.nll += score.nll;
        record.kld += score.kld;
        record.same_top += score.same_top ? 1 : 0;
        record.kld_max = std::max(record.kld_max, score.kld);
    }
    for (double* sum : {&record.nll, &record.kld, &record.same_top}) {
        *sum /= static_cast<double>(scores.size());
    }
    return record;
}

void score(Worker& worker, const Subject& subject, ChunkRange range, Result& result) {
    const Chunks& chunks = subject.chunks;
    std::vector<float> reference(subject.vocabulary);
    const auto row_bytes = static_cast<std::streamsize>(reference.size() * sizeof(float));
    std::ifstream references = open_file(reference_file(subject));
    references.seekg(row_bytes * chunks.scored() * range.first);
    std::vector<TokenScore> scores;
    Sha256 all;
    Sha256 first;
    for (int index = range.first; index < range.last && result.status == Status::ok; ++index) {
        worker.pulse().set_done(1.0 * (index - range.first) / (range.last - range.first));
        decode_chunk(worker, subject, index, [&](int position, std::span<const float> logits) {
            if (!references.read(reinterpret_cast<char*>(reference.data()), row_bytes)) {
                throw Error("{} was cut short during the run", reference_file(subject).string());
            }
            if (result.status == Status::ok && !(all_finite(logits) && all_finite(reference))) {
                result.fail(
                    {"non-finite value",
                     fmt::format("{} logit is NaN or infinite at position {} of chunk {}",
                                 all_finite(logits) ? "a reference" : "a", position, index)});
            }
            all.add(logits);
            first.add(logits.first(index == range.first ? logits.size() : 0));
            scores.push_back(score_token(
                reference, logits, chunks.tokens[int64_t{index} * chunks.context + position + 1]));
        });
        result.chunks.push_back(record_of(std::span(scores).last(chunks.scored())));
    }
    if (result.status != Status::ok) {
        result.chunks.clear();
        return;
    }
    result.metrics.merge(summarize(scores));
    result.hashes["logits"] = all.finish();
    result.hashes["tokens"] = subject.protocol.at("tokens");

    Sha256 again;
    decode_chunk(worker, subject, range.first,
                 [&](int, std::span<const float> logits) { again.add(logits); });
    if (again.finish() != first.finish()) {
        result.fail({"nondeterminism",
                     fmt::format("chunk {} gave other logits when decoded again", range.first)});
    }
}

/// Whether the preset is named for this type. IQ2_S is made of iq2_xs, so relatives count, but
/// not those of another block size: iq4_nl is what IQ4_XS falls back to.
bool is_nominal(const Offer& offer, const std::string& preset, const Type& type) {
    const std::vector<Type> relatives = offer.relatives(preset);
    const auto namesake = std::ranges::find_if(
        relatives, [&](const Type& t) { return lower(preset).starts_with(lower(t.name())); });
    return std::ranges::count(relatives, type.id, &Type::id) > 0 &&
           (namesake == relatives.end() || namesake->block == type.block);
}

void describe_tensors(const fs::path& path, const Offer& offer, const std::string& preset,
                      Result& result) {
    const Gguf file(path);
    double bytes = 0;
    double weights = 0;
    double nominal = 0;
    for (const TensorInfo& tensor : file.tensors()) {
        const Type& type = offer.type(static_cast<int>(tensor.type));
        const std::string_view data = file.data(tensor, type.size_of(tensor.elements));
        result.tensors[tensor.name] = {type.name(), sha256(data)};
        bytes += static_cast<double>(data.size());
        weights += static_cast<double>(tensor.elements);
        nominal += is_nominal(offer, preset, type) ? static_cast<double>(tensor.elements) : 0;
    }
    Sha256 all;
    for (const auto& [name, tensor] : result.tensors) {
        all.add(fmt::format("{} {} {}\n", name, tensor.type, tensor.sha256));
    }
    result.hashes["tensors"] = all.finish();
    result.metrics = {{"size_bytes", bytes}, {"bits_per_weight", 8 * bytes / weights}};
    if (!offer.relatives(preset).empty() && nominal < kLeastNominalShare * weights) {
        result.warning = fmt::format(
            "only {:.0f}% of the weights got the preset's own type, so it was hardly tested",
            100 * nominal / weights);
    }
}

Result measure(Worker& worker, const Subject& subject, const Offer& offer,
               const std::string& preset, ChunkRange range) {
    const fs::path file =
        preset == kReference ? subject.spec.file : subject.folder / (preset + ".gguf");
    if (!fs::exists(file)) {
        std::vector<ImportanceView> imatrix;
        for (const auto& [name, values] : subject.imatrix) {
            imatrix.push_back({name.c_str(), values});
        }
        Llama& llama = worker.start().llama();
        worker.pulse().step("quantizing");
        if (!llama.quantize(subject.spec.file.c_str(), file.c_str(), offer.presets.at(preset),
                            imatrix, worker.threads())) {
            return {
                .status = Status::absent,
                .detail = "llama.h names the preset, but llama_model_quantize does not offer it"};
        }
    }
    Result result;
    describe_tensors(file, offer, preset, result);
    load(worker, subject, file);
    if (preset != kReference && subject.megaweights > kKeptMegaweights) {
        fs::remove(file);
    }
    score(worker, subject, range, result);
    return result;
}

}  // namespace

void extend_reference(const Target& target, Subject& subject, int count) {
    if (count <= subject.reference_chunks) {
        return;
    }
    run_step(target, subject, "reference logits", [&](Worker& worker) {
        std::ofstream out(reference_file(subject), std::ios::binary | std::ios::app);
        load(worker, subject, subject.spec.file);
        for (int index = subject.reference_chunks; index < count; ++index) {
            worker.pulse().set_done(1.0 * (index - subject.reference_chunks) /
                                    (count - subject.reference_chunks));
            decode_chunk(worker, subject, index,
                         [&](int, std::span<const float> logits) { out << as_chars(logits); });
            if (!out.flush()) {
                throw Error("cannot write {}: {}", reference_file(subject).string(),
                            std::strerror(errno));
            }
        }
        return std::string();
    });
    subject.reference_chunks = count;
}

Case preset_case(const Subject& subject, const Offer& offer, const std::string& preset,
                 ChunkRange range) {
    // Seconds for a million weights, roughly: types with grids are the slow ones to quantize.
    const double quantizing = range.first > 0 ? 0 : preset.starts_with("IQ") ? 1.5 : 0.2;
    const double decoding = 4e-4 * subject.chunks.context * (range.last - range.first);
    const bool quantizes = range.first == 0 || subject.megaweights > kKeptMegaweights;
    return {.type = preset,
            .task = {.id = subject.scope + "/" + preset,
                     .grids = quantizes ? offer.relatives(preset) : std::vector<Type>(),
                     .cost = subject.megaweights * (quantizing + decoding),
                     .time_limit = subject.time_limit(),
                     .body = [&subject, &offer, preset, range](Worker& worker) {
                         return encode(measure(worker, subject, offer, preset, range));
                     }}};
}

}  // namespace quantgate
