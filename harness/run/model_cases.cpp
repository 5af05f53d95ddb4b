#include "harness/run/model_cases.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/sha256.h"
#include "harness/run/codec.h"
#include "harness/run/reference.h"
#include "harness/run/tensor_census.h"

namespace quantgate {
namespace {

/// The paths margin allows for 8-bit activations, which the unquantized model does without.
constexpr double kUnquantizedShare = 0.1;
/// The chunks behind the "head" hash. The second is there for faults that spare the first decode.
constexpr int kHeadChunks = 2;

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

/// Decodes chunks, and returns the hash of their logits.
std::string hash_chunks(Worker& worker, const Subject& subject, int count) {
    Sha256 hash;
    for (int index = 0; index < count; ++index) {
        decode_chunk(worker, subject, index, [&](auto rows) {
            std::ranges::for_each(rows, [&](auto row) { hash.add(row); });
            return true;
        });
    }
    return hash.finish();
}

/// The head hash that would end the case early: the baseline's, if the weights are the baseline's.
std::optional<std::string> expected_head(const Subject& subject, const std::string& id,
                                         const Result& census) {
    const auto expected = subject.expected.find(id);
    const bool possible = expected != subject.expected.end() &&
                          subject.chunks.count > kHeadChunks &&
                          expected->second.at("tensors") == census.hashes.at("tensors");
    return possible ? std::optional(expected->second.at("head")) : std::nullopt;
}

Metrics figures_of(const Subject& subject, std::span<const TokenScore> scores) {
    Metrics figures = summarize(scores);
    if (subject.reference == Reference::none) {
        std::erase_if(figures, [](const auto& entry) {
            return entry.first != "ppl" && entry.first != "ppl_error" && entry.first != "tokens";
        });
    } else if (subject.reference == Reference::kld_file) {
        figures["lossy"] = 1;
    }
    figures["chunk_budget"] = subject.budget;
    return figures;
}

/// Scores the loaded model.
std::optional<Fault> score(Worker& worker, const Subject& subject, const Offer& offer,
                           ChunkRange range, Result& result) {
    ReferenceReader reference(worker, subject, offer);
    std::vector<TokenScore> scores;
    std::vector<ChunkRecord> records;
    Sha256 all;
    std::vector<std::string> hashes;  // up to the end of each chunk
    for (int index = range.first; index < range.last; ++index) {
        worker.pulse().set_done(range.share(index));
        std::optional<Fault> fault;
        int row = 0;
        decode_chunk(worker, subject, index, [&](auto rows) {
            for (const std::span<const float> logits : rows) {
                all.add(logits);
                if (const TokenScore& last =
                        scores.emplace_back(reference.score(index, row, logits));
                    std::isnan(last.kld + last.nll)) {
                    fault = {"non-finite value",
                             fmt::format("a {}logit is NaN or infinite at position {} of chunk {}",
                                         all_finite(logits) ? "reference " : "",
                                         subject.chunks.first_scored() + row, index)};
                    return false;
                }
                ++row;
            }
            return true;
        });
        if (fault) {
            return fault;
        }
        records.push_back(record_of(std::span(scores).last(row)));
        hashes.push_back(all.finish());
    }
    if (range.first == 0 && hash_chunks(worker, subject, 1) != hashes.front()) {
        return Fault{"nondeterminism", "chunk 0 gave other logits when decoded again"};
    }
    result.chunks = records;
    result.metrics.merge(figures_of(subject, scores));
    result.hashes["head"] = hashes[std::min<size_t>(kHeadChunks, hashes.size()) - 1];
    result.hashes["logits"] = hashes.back();
    result.hashes["tokens"] = subject.protocol.at("tokens");
    return std::nullopt;
}

Result measure(Worker& worker, const Subject& subject, const Offer& offer, const std::string& id,
               const std::string& preset, const Settings& settings, ChunkRange range) {
    const PresetFile file(worker, subject, offer, preset);
    if (!file.offered()) {
        return not_offered();
    }
    worker.pulse().step("reading the tensors");
    Result result = take_census(worker, file, subject, offer, preset);
    if (result.status != Status::ok) {
        return result;
    }
    file.load(settings);
    const auto expected = range.first == 0 ? expected_head(subject, id, result) : std::nullopt;
    const std::string head = expected ? hash_chunks(worker, subject, kHeadChunks) : "";
    if (head == expected) {
        result.metrics["tokens_compared"] = kHeadChunks * subject.chunks.scored();
    } else if (const auto fault = score(worker, subject, offer, range, result)) {
        result.fail(*fault);
    } else if (expected && head != result.hashes.at("head")) {
        result.fail({"nondeterminism", "the first chunks gave other logits when decoded again"});
    } else if (const double bound = subject.margins(preset).at("margin_paths") * kUnquantizedShare;
               preset == kReference && settings.key_type == kF16 && settings.value_type == kF16 &&
               result.metrics.at("kld_mean") > bound) {
        result.fail(
            {"wrong result", fmt::format("the build's unquantized run has a mean KLD of {:.3g} "
                                         "from the independent forward pass; the bound is {:.3g}",
                                         result.metrics.at("kld_mean"), bound)});
    }
    return result;
}

Case scored_case(const Subject& subject, const Rig& rig, const std::string& name,
                 const std::string& preset, const Settings& settings) {
    const std::string id = subject.scope + "/" + name;
    const auto task = [&subject, &rig, id, preset, settings](ChunkRange range) {
        const bool quantizes = preset != kReference && subject.uploads.empty() &&
                               !rig.cache.has(file_key(rig.target, subject, rig.offer, preset));
        // Seconds for a million weights, roughly: types with grids are the slow ones to quantize.
        const double quantizing = !quantizes ? 0 : preset.starts_with("IQ") ? 1.5 : 0.2;
        const double decoding = 4e-4 * subject.chunks.context * (range.last - range.first);
        return Task{
            .id = id,
            .grids = quantizes ? rig.offer.relatives(preset) : std::vector<Type>(),
            .cost = subject.megaweights * (quantizing + decoding),
            .time_limit = subject.time_limit(),
            .body = [=, &subject, &rig](Worker& worker) {
                return encode(measure(worker, subject, rig.offer, id, preset, settings, range));
            }};
    };
    return {.type = type_of(subject, preset),
            .task = task({0, subject.chunks.count}),
            .file = preset,
            .chunks = {0, subject.chunks.count},
            .margins = subject.margins(name),
            .further = task};
}

}  // namespace

Case preset_case(const Subject& subject, const Rig& rig, const std::string& name) {
    return scored_case(subject, rig, name, name, subject.settings);
}

Case kv_case(const Subject& subject, const Rig& rig, const Type& type) {
    // llama.cpp quantizes V only under flash attention.
    Case planned =
        scored_case(subject, rig, fmt::format("kv-{}", type.name()), kReference,
                    {.key_type = type.id, .value_type = type.id, .flash_attention = true});
    planned.type = type.name();
    return planned;
}

}  // namespace quantgate
