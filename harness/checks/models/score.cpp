#include "harness/checks/models/score.h"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "harness/checks/models/tensors.h"

namespace quantgate {
namespace {

/// The chunks behind the "head" hash.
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

/// An overflow before the last norm leaves only zeros, which score as finite figures.
bool is_flat(std::span<const float> logits) {
    return logits.size() > 1 &&
           std::ranges::adjacent_find(logits, std::not_equal_to()) == logits.end();
}

std::string hash_first_chunk(const ChunkDecoder& decoder) {
    Sha256 hash;
    decoder.decode(0, [&](const Logits& rows, int /*first*/) {
        hash.add(rows.values);
        return true;
    });
    return hash.finish();
}

Metrics figures_of(const Reference& reference, std::span<const TokenScore> scores) {
    Metrics figures = summarize(scores);
    if (reference.from == Reference::From::none) {
        std::erase_if(figures, [](const auto& entry) {
            return entry.first != "ppl" && entry.first != "ppl_error" && entry.first != "tokens";
        });
    }
    return figures;
}

/// Scores the loaded model.
std::optional<Fault> score(const ScoreJob& job, const ChunkDecoder& decoder, Workspace& space,
                           Result& result) {
    ReferenceReader reference(job.reference, decoder.model, decoder.chunks, space);
    std::vector<TokenScore> scores;
    std::vector<ChunkRecord> records;
    Sha256 all;
    std::vector<std::string> hashes;  // up to the end of each chunk
    for (int index = job.range.first; index < job.range.last; ++index) {
        space.progress(job.range.share(index));
        std::optional<Fault> fault;
        int row = 0;
        decoder.decode(index, [&](const Logits& rows, int /*first*/) {
            all.add(rows.values);
            for (size_t i = 0; i < rows.rows(); ++i, ++row) {
                if (const TokenScore& last =
                        scores.emplace_back(reference.score(index, row, rows.row(i)));
                    std::isnan(last.kld + last.nll)) {
                    fault = {"non-finite value",
                             fmt::format("a {}logit is NaN or infinite at position {} of chunk {}",
                                         all_finite(rows.row(i)) ? "reference " : "",
                                         decoder.chunks.position(index, row), index)};
                    return false;
                }
                if (is_flat(rows.row(i))) {
                    fault = {
                        "constant logits",
                        fmt::format("every token has the same logit at position {} of chunk {}",
                                    decoder.chunks.position(index, row), index)};
                    return false;
                }
            }
            return true;
        });
        if (fault) {
            return fault;
        }
        records.push_back(record_of(std::span(scores).last(row)));
        hashes.push_back(all.finish());
    }
    if (job.range.first == 0 && hash_first_chunk(decoder) != hashes.front()) {
        return Fault{"nondeterminism", "chunk 0 gave other logits when decoded again"};
    }
    result.chunks = records;
    result.figures.merge(figures_of(job.reference, scores));
    result.control = {.chunk_budget = job.budget,
                      .lossy = job.reference.from == Reference::From::kld_file};
    result.hashes["head"] = hashes[std::min<size_t>(kHeadChunks, hashes.size()) - 1];
    result.hashes["logits"] = hashes.back();
    result.hashes["tokens"] = job.text.tokens.sha256;
    return std::nullopt;
}

}  // namespace

Result perform(const ScoreJob& job, Workspace& space) {
    const OpenModel file(job.file, space);
    if (!file.offered()) {
        return not_offered(job.file);
    }
    Result result = measure_tensors(file, job.preset, job.reference.is_computed(), space);
    if (result.status != Status::ok) {
        return result;
    }
    file.load(job.settings);
    const Chunks chunks = read_chunks(job.text, job.range.last);
    const ChunkDecoder decoder{.worker = space.worker,
                               .chunks = chunks,
                               .batch = job.text.batch,
                               .model = file.source(),
                               .sequences = job.settings.sequences};
    if (const auto fault = score(job, decoder, space, result)) {
        result.fail(*fault);
    } else if (job.most_kld && result.figures.at("kld_mean") > *job.most_kld) {
        result.fail(
            {"wrong result", fmt::format("the build's unquantized run has a mean KLD of {:.3g} "
                                         "from the independent forward pass; the bound is {:.3g}",
                                         result.figures.at("kld_mean"), *job.most_kld)});
    }
    return result;
}

}  // namespace quantgate
