#include "harness/run/model_cases.h"

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "base/sha256.h"
#include "harness/run/codec.h"
#include "harness/run/tensor_census.h"

namespace quantgate {
namespace {

/// The paths margin allows for 8-bit activations, which the unquantized model does without.
constexpr double kUnquantizedShare = 0.1;

/// Decodes a chunk, and returns its scored positions' logits as views into the build.
std::vector<std::span<const float>> decode_chunk(Worker& worker, const Subject& subject,
                                                 int index) {
    const Chunks& chunks = subject.chunks;
    Llama& llama = worker.start().llama();
    worker.pulse().step(fmt::format("decoding chunk {}", index));
    llama.decode(chunks.chunk(index), 0, chunks.first_scored());
    std::vector<std::span<const float>> rows;
    for (int position = chunks.first_scored(); position < chunks.context - 1; ++position) {
        if (rows.emplace_back(llama.logits(position)).size() != subject.vocabulary) {
            throw Error("{} has {} tokens, but the build gives {} logits",
                        subject.spec.file.string(), subject.vocabulary, rows.back().size());
        }
    }
    return rows;
}

std::string hash_of(const std::vector<std::span<const float>>& rows) {
    Sha256 hash;
    std::ranges::for_each(rows, [&](auto row) { hash.add(row); });
    return hash.finish();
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

/// Scores the loaded model.
std::optional<Fault> score(Worker& worker, const Subject& subject, ChunkRange range,
                           Result& result) {
    const Chunks& chunks = subject.chunks;
    std::vector<float> reference(subject.vocabulary);
    const auto row_bytes = static_cast<std::streamsize>(reference.size() * sizeof(float));
    std::ifstream references = open_file(reference_file(subject));
    references.seekg(row_bytes * chunks.scored() * range.first);
    std::vector<TokenScore> scores;
    std::vector<ChunkRecord> records;
    Sha256 all;
    std::string first;
    for (int index = range.first; index < range.last; ++index) {
        worker.pulse().set_done(range.share(index));
        const auto rows = decode_chunk(worker, subject, index);
        first = index == range.first ? hash_of(rows) : first;
        for (int position = chunks.first_scored(); const std::span<const float> logits : rows) {
            if (!references.read(reinterpret_cast<char*>(reference.data()), row_bytes)) {
                throw Error("{} was cut short during the run", reference_file(subject).string());
            }
            if (!all_finite(logits) || !all_finite(reference)) {
                return Fault{"non-finite value",
                             fmt::format("a {}logit is NaN or infinite at position {} of chunk {}",
                                         all_finite(logits) ? "reference " : "", position, index)};
            }
            all.add(logits);
            scores.push_back(score_token(
                reference, logits, chunks.tokens[int64_t{index} * chunks.context + ++position]));
        }
        records.push_back(record_of(std::span(scores).last(rows.size())));
    }
    if (range.first == 0 && hash_of(decode_chunk(worker, subject, 0)) != first) {
        return Fault{"nondeterminism", "chunk 0 gave other logits when decoded again"};
    }
    result.chunks = records;
    result.metrics["chunk_budget"] = subject.budget;
    result.metrics.merge(summarize(scores));
    result.hashes["logits"] = all.finish();
    result.hashes["tokens"] = subject.protocol.at("tokens");
    return std::nullopt;
}

Result measure(Worker& worker, const Subject& subject, const Offer& offer,
               const std::string& preset, const Settings& settings, ChunkRange range) {
    const PresetFile file(worker, subject, offer, preset);
    if (!file.offered()) {
        return not_offered();
    }
    worker.pulse().step("reading the tensors");
    Result result = take_census(file, subject, offer, preset);
    if (result.status != Status::ok) {
        return result;
    }
    file.load(settings);
    if (const auto fault = score(worker, subject, range, result)) {
        result.fail(*fault);
    } else if (const double bound = subject.margins(preset).at("margin_paths") * kUnquantizedShare;
               preset == kReference && !settings.flash_attention &&
               result.metrics.at("kld_mean") > bound) {
        result.fail(
            {"wrong result", fmt::format("the build's unquantized run has a mean KLD of {:.3g} "
                                         "from the independent forward pass; the bound is {:.3g}",
                                         result.metrics.at("kld_mean"), bound)});
    }
    return result;
}

Case scored_case(const Subject& subject, const Offer& offer, const std::string& name,
                 const std::string& preset, const Settings& settings) {
    const auto task = [&subject, &offer, name, preset, settings](ChunkRange range) {
        // Seconds for a million weights, roughly: types with grids are the slow ones to quantize.
        const bool quantizes = range.first == 0 || !keeps_files(subject);
        const double quantizing = !quantizes ? 0 : preset.starts_with("IQ") ? 1.5 : 0.2;
        const double decoding = 4e-4 * subject.chunks.context * (range.last - range.first);
        return Task{.id = subject.scope + "/" + name,
                    .grids = quantizes ? offer.relatives(preset) : std::vector<Type>(),
                    .cost = subject.megaweights * (quantizing + decoding),
                    .time_limit = subject.time_limit(),
                    .body = [=, &subject, &offer](Worker& worker) {
                        return encode(measure(worker, subject, offer, preset, settings, range));
                    }};
    };
    return {.type = preset,
            .task = task({0, subject.chunks.count}),
            .margins = subject.margins(name),
            .further = task};
}

void write_reference(Worker& worker, const Offer& offer, const Subject& subject, ChunkRange range) {
    const Chunks& chunks = subject.chunks;
    std::ofstream out(reference_file(subject), std::ios::binary | std::ios::app);
    std::optional<ForwardPass> pass;
    if (subject.protocol.at("reference") == "independent") {
        pass.emplace(*subject.file, float_reader(*subject.file), worker.threads());
    } else {
        PresetFile(worker, subject, offer, kReference).load();
    }
    for (int index = range.first; index < range.last; ++index) {
        worker.pulse().set_done(range.share(index));
        if (pass) {
            worker.pulse().step("running the independent forward pass");
            const std::vector<Token> tokens = chunks.chunk(index);
            out << as_chars(
                pass->logits(std::span(tokens).first(tokens.size() - 1), chunks.first_scored()));
        } else {
            std::ranges::for_each(decode_chunk(worker, subject, index),
                                  [&](auto row) { out << as_chars(row); });
        }
        if (!out.flush()) {
            throw Error("cannot write {}: {}", reference_file(subject).string(),
                        std::strerror(errno));
        }
    }
}

}  // namespace

void extend_reference(const Target& target, const Offer& offer, Subject& subject, int count) {
    if (count > subject.reference_chunks) {
        run_step(target, subject, "reference logits", [&](Worker& worker) {
            write_reference(worker, offer, subject, {subject.reference_chunks, count});
            return std::string();
        });
        subject.reference_chunks = count;
    }
}

Case preset_case(const Subject& subject, const Offer& offer, const std::string& preset) {
    return scored_case(subject, offer, preset, preset, {});
}

Case kv_case(const Subject& subject, const Offer& offer, const Type& type) {
    // llama.cpp quantizes V only under flash attention.
    Case planned = scored_case(subject, offer, fmt::format("kv-{}", type.name()), kReference,
                               {.kv_type = type.id, .flash_attention = true});
    planned.type = type.name();
    return planned;
}

}  // namespace quantgate
