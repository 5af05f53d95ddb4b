#include "harness/checks/models/score.h"

#include <algorithm>
#include <cmath>
#include <future>

#include <fmt/format.h>

#include "base/error.h"
#include "base/text.h"
#include "harness/checks/models/tensors.h"
#include "harness/checks/models/worker_team.h"
#include "harness/run/case.h"

namespace quantgate {
namespace {

/// The chunks behind the "head" hash.
constexpr int kHeadChunks = 2;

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

Metrics figures_of(const Reference& reference, std::span<const TokenScore> scores,
                   std::span<const size_t> chunk_sizes) {
    Metrics figures = summarize(scores);
    figures.merge(errors_by_chunk(scores, chunk_sizes));
    if (reference.from == Reference::From::none) {
        std::erase_if(figures, [](const auto& entry) {
            return !matches_one_of("ppl ppl_error ppl_chunk_error tokens", entry.first);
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
          reference_(job.reference, file.source(), chunks_, space),
          decoded_(job.reference.decoded(), file.source(), chunks_, space.cache),
          is_reference_(!job.file.recipe && !job.file.upload && job.settings.sequences == 1 &&
                        cache_key(job.settings) == cache_key(job.reference.settings)) {}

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
        const std::vector<std::string> unproven = types_to_prove();
        const bool repeats = first == 0 && !unproven.empty();
        team.deal(first, last + (repeats ? 1 : 0), [&](Worker& worker, int index) {
            const ChunkDecoder other{worker, chunks_, job_.text.batch, file_.source()};
            const ChunkDecoder& decoder = &worker == &space_.worker ? own : other;
            if (index < job_.range.last) {
                return score_chunk(decoder, index, team);
            }
            if (team.is_first_item(worker)) {  // a copy must show that it repeats itself
                hash_first_chunk(decoder);
            }
            again = hash_first_chunk(decoder);
            return true;
        });
        if (fault_) {
            return fault_;
        }
        if (repeats && again != hashes_.front()) {
            return Fault{kNondeterminism, "chunk 0 gave other logits when decoded again"};
        }
        if (repeats && shares_proofs()) {
            for (const std::string& key : unproven) {
                space_.cache.put(key, "");
            }
        }
        result.chunks = records_;
        result.figures = with_columns(Scores(), figures_of(job_.reference, scores_, sizes_));
        result.control = {.chunk_budget = job_.budget,
                          .lossy = job_.reference.from == Reference::From::kld_file};
        result.hashes["head"] = hashes_[std::min<size_t>(kHeadChunks, hashes_.size()) - 1];
        result.hashes["logits"] = hashes_.back();
        result.hashes["tokens"] = job_.text.tokens.sha256;
        return std::nullopt;
    }

  private:
    /// Whether a type that decoded alike twice vouches for the model's other files.
    [[nodiscard]] bool shares_proofs() const {
        return space_.target.on_cpu() && megaweights_of(file_.source()) > kSmallMegaweights;
    }

    /// The cache's keys for those of the file's types that nothing vouches for yet.
    [[nodiscard]] std::vector<std::string> types_to_prove() const {
        std::set<std::string> keys;
        for (const TensorInfo& tensor : file_.gguf().tensors()) {
            keys.insert(cache_key("repeatable", space_.build.fingerprints.computing,
                                  job_.file.source, job_.settings, space_.threads, tensor.type));
        }
        std::erase_if(keys, [&](const std::string& key) { return space_.cache.has(key); });
        return {keys.begin(), keys.end()};
    }

    bool score_chunk(const ChunkDecoder& decoder, int index, WorkerTeam& team) {
        int row = 0;
        // The first chunk is decoded in any case. That shows the reference's logits to be this
        // case's.
        const std::vector<size_t> left = is_reference_ && index > job_.range.first
                                             ? decoded_.blocks_of(index, chunks_.scored(index))
                                             : std::vector<size_t>();
        for (size_t block = 0; block + 1 < left.size(); ++block) {
            for (size_t i = 0; i < left[block + 1] - left[block] && !fault_; ++i) {
                fault_ = score_row(index, row++, decoded_.row(index, left[block], i));
            }
        }
        if (left.empty()) {
            decoder.decode(index, [&](const Logits& rows, int /*first*/) {
                if (!team.await_turn(index)) {
                    return false;
                }
                for (size_t i = 0; i < rows.rows() && !fault_; ++i) {
                    fault_ = score_row(index, row++, rows.row(i));
                }
                return !fault_;
            });
        }
        if (!team.await_turn(index) || fault_) {
            return false;
        }
        records_.push_back(record_of(std::span(scores_).last(row)));
        sizes_.push_back(row);
        hashes_.push_back(all_.finish());
        space_.progress(job_.range.share(index + 1));
        return true;
    }

    std::optional<Fault> score_row(int index, int row, std::span<const float> logits) {
        if (logits.empty()) {
            throw Error("the reference's logits were cut short during the run");
        }
        all_.add(logits);
        if (is_reference_ && !reference_.is_own(index, row, logits)) {
            is_reference_ = false;
        }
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
    SharedLogits decoded_;
    bool is_reference_;  ///< It has the reference's file and settings, and so far its very logits.
    std::vector<TokenScore> scores_;
    std::vector<ChunkRecord> records_;
    std::vector<size_t> sizes_;  ///< Of the chunks.
    Sha256 all_;
    std::vector<std::string> hashes_;  ///< Up to the end of each chunk.
    std::optional<Fault> fault_;
};

Result scored(const ScoreJob& job, const OpenModel& file, Workspace& space) {
    Result result;
    if (const auto fault = Scorer(job, file, space).score(result)) {
        result.fail(*fault);
    } else if (job.most_kld && result.scores().kld_mean.value() > *job.most_kld) {
        result.fail(disagreement(result.scores().kld_mean.value(), *job.most_kld));
    }
    return result;
}

/// Other code may have written the same bytes. The build must have no part in the reference.
Result kept_score(const ScoreJob& job, const OpenModel& file, Workspace& space) {
    if (!job.file.recipe || !file.identity() || !space.target.watched ||
        job.reference.from != Reference::From::independent || job.reference.quantized) {
        return scored(job, file, space);
    }
    return kept_result(
        {Subject::Code::computing,
         cache_key("score", job, file.identity(), space.threads, space.target.time_limit)},
        space, [&](Workspace& own) { return scored(job, file, own); });
}

bool can_be_scored(const Result& tensors) {
    return tensors.status == Status::ok || tensors.cause == kDamagedWeights;
}

/// A fault of the tensors explains any other.
Result joined(Result tensors, Result score) {
    if (!can_be_scored(tensors)) {
        return tensors;
    }
    if (tensors.status != Status::ok) {
        score.fail({tensors.cause, tensors.detail});
    }
    score.edit<Scores>().size_bytes = tensors.scores().size_bytes;
    score.edit<Scores>().bits_per_weight = tensors.scores().bits_per_weight;
    score.hashes.merge(tensors.hashes);
    score.tensors = std::move(tensors.tensors);
    score.warning = tensors.warning;
    return score;
}

}  // namespace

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

Fault disagreement(double kld, double bound) {
    return {"wrong result", fmt::format("the build's unquantized run has a mean KLD of {:.3g} from "
                                        "the independent forward pass; the bound is {:.3g}",
                                        kld, bound)};
}

Result perform(const ScoreJob& job, Workspace& space) {
    const OpenModel file(job.file, space);
    if (!file.offered()) {
        return not_offered(job.file);
    }
    space.await_turn();
    const auto read = [&](Workspace& in) {
        return measure_tensors(file, job.preset, job.reference.is_computed(), in);
    };
    if (space.threads == 1 || !space.target.runner.empty() ||
        megaweights_of(file.source()) <= kSmallMegaweights) {
        const Result tensors = read(space);
        return can_be_scored(tensors) ? joined(tensors, kept_score(job, file, space)) : tensors;
    }
    // Other workers read the tensors meanwhile.
    auto reading = std::async(std::launch::async, [&,
                                                   limit = space.worker.connection().time_limit()] {
        Worker worker(space.target);
        worker.connection().set_time_limit(limit);
        Workspace own{worker, space.target, space.build, space.cache, space.scratch, space.threads};
        Result tensors = read(own);
        return std::pair(std::move(tensors), own.functions_run());
    });
    Result score;
    try {
        score = kept_score(job, file, space);
    } catch (const BuildFailure& failure) {
        score.fail(failure.fault);
    }
    auto [tensors, functions_run] = reading.get();
    space.inherited.add(functions_run);
    return joined(std::move(tensors), std::move(score));
}

}  // namespace quantgate
