#include "harness/checks/models/score.h"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "harness/checks/models/tensors.h"
#include "harness/checks/models/worker_team.h"
#include "harness/run/case.h"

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

class Scorer {
  public:
    Scorer(const ScoreJob& job, const OpenModel& file, Workspace& space)
        : job_(job),
          file_(file),
          space_(space),
          chunks_(read_chunks(job.text, job.range.last)),
          reference_(job.reference, file.source(), chunks_, space) {}

    std::optional<Fault> score(Result& result) {
        // A preset's threads are under test. A worker's later batches would wait for its turn, and
        // the job's own worker decodes a quantized reference.
        WorkerTeam team(file_, job_.settings,
                        job_.file.upload && job_.text.context <= job_.text.batch &&
                            job_.settings.sequences == 1 &&
                            !(job_.reference.quantized && job_.reference.is_computed()),
                        space_);
        const ChunkDecoder own{.worker = space_.worker,
                               .chunks = chunks_,
                               .batch = job_.text.batch,
                               .model = file_.source(),
                               .sequences = job_.settings.sequences};
        std::string again;
        const auto [first, last] = job_.range;
        team.deal(first, last + (first == 0 ? 1 : 0), [&](Worker& worker, int index) {
            const ChunkDecoder other{worker, chunks_, job_.text.batch, file_.source()};
            const ChunkDecoder& decoder = &worker == &space_.worker ? own : other;
            if (index < job_.range.last) {
                return score_chunk(decoder, index, team);
            }
            again = hash_first_chunk(decoder);
            return true;
        });
        if (fault_) {
            return fault_;
        }
        if (first == 0 && again != hashes_.front()) {
            return Fault{kNondeterminism, "chunk 0 gave other logits when decoded again"};
        }
        result.chunks = records_;
        result.figures = with_columns(result.scores(), figures_of(job_.reference, scores_));
        result.control = {.chunk_budget = job_.budget,
                          .lossy = job_.reference.from == Reference::From::kld_file};
        result.hashes["head"] = hashes_[std::min<size_t>(kHeadChunks, hashes_.size()) - 1];
        result.hashes["logits"] = hashes_.back();
        result.hashes["tokens"] = job_.text.tokens.sha256;
        return std::nullopt;
    }

  private:
    bool score_chunk(const ChunkDecoder& decoder, int index, WorkerTeam& team) {
        int row = 0;
        decoder.decode(index, [&](const Logits& rows, int /*first*/) {
            if (!team.await_turn(index)) {
                return false;
            }
            all_.add(rows.values);
            for (size_t i = 0; i < rows.rows() && !fault_; ++i) {
                fault_ = score_row(index, row++, rows.row(i));
            }
            return !fault_;
        });
        if (!team.await_turn(index) || fault_) {
            return false;
        }
        records_.push_back(record_of(std::span(scores_).last(row)));
        hashes_.push_back(all_.finish());
        space_.progress(job_.range.share(index + 1));
        return true;
    }

    std::optional<Fault> score_row(int index, int row, std::span<const float> logits) {
        if (const TokenScore& last = scores_.emplace_back(reference_.score(index, row, logits));
            std::isnan(last.kld + last.nll)) {
            return Fault{"non-finite value",
                         fmt::format("a {}logit is NaN or infinite at position {} of chunk {}",
                                     all_finite(logits) ? "reference " : "",
                                     chunks_.position(index, row), index)};
        }
        if (is_flat(logits)) {
            return Fault{"constant logits",
                         fmt::format("every token has the same logit at position {} of chunk {}",
                                     chunks_.position(index, row), index)};
        }
        return std::nullopt;
    }

    const ScoreJob& job_;
    const OpenModel& file_;
    Workspace& space_;
    Chunks chunks_;
    // The rest is for the worker whose turn it is.
    ReferenceReader reference_;
    std::vector<TokenScore> scores_;
    std::vector<ChunkRecord> records_;
    Sha256 all_;
    std::vector<std::string> hashes_;  ///< Up to the end of each chunk.
    std::optional<Fault> fault_;
};

Result scored(Result result, const ScoreJob& job, const OpenModel& file, Workspace& space) {
    if (const auto fault = Scorer(job, file, space).score(result)) {
        result.fail(*fault);
    } else if (job.most_kld && result.scores().kld_mean.value() > *job.most_kld) {
        result.fail(
            {"wrong result", fmt::format("the build's unquantized run has a mean KLD of {:.3g} "
                                         "from the independent forward pass; the bound is {:.3g}",
                                         result.scores().kld_mean.value(), *job.most_kld)});
    }
    return result;
}

}  // namespace

Result perform(const ScoreJob& job, Workspace& space) {
    const OpenModel file(job.file, space);
    if (!file.offered()) {
        return not_offered(job.file);
    }
    Result tensors = measure_tensors(file, job.preset, job.reference.is_computed(), space);
    if (tensors.status != Status::ok) {
        return tensors;
    }
    // Other code may have written the same bytes. The build must have no part in the reference.
    if (!job.file.recipe || !file.identity() || !space.target.watched ||
        job.reference.from != Reference::From::independent || job.reference.quantized) {
        return scored(tensors, job, file, space);
    }
    return kept_result(
        {Subject::Code::computing,
         cache_key("score", job, file.identity(), tensors, space.threads, space.target.time_limit)},
        space, [&](Workspace& own) { return scored(tensors, job, file, own); });
}

}  // namespace quantgate
