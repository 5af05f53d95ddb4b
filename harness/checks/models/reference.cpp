#include "harness/checks/models/reference.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/error.h"

namespace quantgate {
namespace {

/// A chunk's file is a series of blocks: the row count and the row length, a digest of each row's
/// logits, and the rows. Rows as long as the vocabulary are logits; shorter ones are states.
constexpr size_t kBlockRows = 128;
/// States stand for the build's logits only if they give them back within this mean KLD, which is
/// the floor under which no change is judged.
constexpr double kFaithful = 1e-6;

size_t digest_of(std::span<const float> row) {
    return std::hash<std::string_view>()(as_chars(row));
}

class ReferenceWriter {
  public:
    ReferenceWriter(const ReferenceJob& job, const Chunks& chunks, Workspace& space)
        : job_(job),
          chunks_(chunks),
          space_(space),
          model_({job.source}, space),
          vocabulary_(vocabulary_of(model_.source())),
          width_(job.reference.width(model_.source())),
          weights_(source_reader(model_.source(), space.worker, space.build)),
          shared_(job.reference.projected(), model_.source(), chunks, space.cache),
          decoded_(job.reference.decoded(), model_.source(), chunks, space.cache) {
        if (job.reference.from == Reference::From::build) {
            model_.load(job.reference.settings,
                        width_ < vocabulary_ ? std::optional(Watch{output_matrix(model_.source())})
                                             : std::nullopt);
        }
    }

    void write(int index, std::ostream& out) {
        if (job_.reference.from == Reference::From::independent) {
            write_independent(index, out);
            return;
        }
        const ChunkDecoder decoder{space_.worker,
                                   chunks_,
                                   job_.text.batch,
                                   model_.source(),
                                   [&] { observed_.clear(); },
                                   [&](const Product& product) {
                                       observed_.insert(observed_.end(), product.input.begin(),
                                                        product.input.end());
                                   }};
        size_t row = 0;
        decoder.decode(
            index,
            [&](const Logits& rows, int first) {
                if (write_builds(rows, first, out)) {
                    shared_.offer(index, row, logits_);
                }
                if (job_.has_own_case) {
                    decoded_.offer(index, row, rows.values);
                }
                row += rows.rows();
                return true;
            },
            kBlockRows);
    }

  private:
    void write_independent(int index, std::ostream& out) {
        const Gguf& file = model_.source();
        const std::vector<Token> tokens = chunks_.chunk(index);
        const int start = chunks_.position(index, 0);
        std::vector<float> from_start =
            ForwardPass(file, weights_, space_.threads)
                .states(std::span(tokens).first(tokens.size() - 1), start);
        const size_t length = from_start.size() / (tokens.size() - 1 - start);
        const std::vector<float> states = chunks_.scored_rows(index, std::move(from_start), length);
        const auto all = static_cast<size_t>(chunks_.scored(index));
        for (size_t first = 0; first < all; first += kBlockRows) {
            const size_t rows = std::min(kBlockRows, all - first);
            std::span block = std::span(states).subspan(first * (states.size() / all),
                                                        rows * (states.size() / all));
            if (width_ == vocabulary_) {
                project(file, weights_, space_.threads, block, logits_);
                block = logits_;
            }
            out << as_chars(std::array{rows, width_}) << as_chars(std::vector<size_t>(rows))
                << as_chars(block);
        }
    }

    /// True if it wrote states, whose logits are then at hand.
    bool write_builds(const Logits& logits, size_t first, std::ostream& out) {
        std::vector<size_t> digests;
        while (digests.size() < logits.rows()) {
            digests.push_back(digest_of(logits.row(digests.size())));
        }
        const std::vector<float> states = faithful_states(logits, first);
        out << as_chars(std::array{logits.rows(), states.empty() ? vocabulary_ : width_})
            << as_chars(digests) << as_chars(states.empty() ? logits.values : states);
        return !states.empty();
    }

    /// Nothing where more than the output matrix makes the logits, such as a soft cap.
    std::vector<float> faithful_states(const Logits& rows, size_t first) {
        if (observed_.size() < (first + rows.rows()) * width_) {
            return {};
        }
        const auto seen = std::span(observed_).subspan(first * width_, rows.rows() * width_);
        std::vector<std::vector<float>> candidates(1, {seen.begin(), seen.end()});
        // CPU kernels round the states to the matrix's own type, for F16, BF16 and Q8_0.
        if (const Type& type = space_.build.type(
                static_cast<int>(model_.source().find(output_matrix(model_.source()))->type));
            type.has_plain_encoder && type.id != kF32) {
            space_.worker.decode(type, space_.worker.encode(type, seen).data(),
                                 *candidates.emplace(candidates.begin(), seen.size()));
        }
        // BLAS rounds nothing.
        std::rotate(candidates.begin(), candidates.end() - (space_.target.device == "blas" ? 1 : 0),
                    candidates.end());
        for (const std::vector<float>& states : candidates) {
            project(model_.source(), weights_, space_.threads, states, logits_);
            double sum = 0;
            for (size_t i = 0; i < rows.rows(); ++i) {
                sum += score_token(rows.row(i),
                                   std::span(logits_).subspan(i * vocabulary_, vocabulary_), 0)
                           .kld;
            }
            if (sum < kFaithful * static_cast<double>(rows.rows())) {
                return states;
            }
        }
        return {};
    }

    const ReferenceJob& job_;
    const Chunks& chunks_;
    Workspace& space_;
    OpenModel model_;
    size_t vocabulary_;
    size_t width_;
    WeightReader weights_;
    SharedLogits shared_;
    SharedLogits decoded_;
    std::vector<float>
        observed_;  ///< What the build multiplied by the output matrix in this batch.
    std::vector<float> logits_;
};

void finish_writing(std::ostream& out, const fs::path& path) {
    if (!out.flush()) {
        throw Error("cannot write {}: {}", path.string(), std::strerror(errno));
    }
}

}  // namespace

fs::path Reference::chunk_file(int index) const {
    return fs::path(folder.path) / fmt::format("reference-{}", index);
}

size_t Reference::width(const Gguf& source) const {
    const TensorInfo* matrix = source.find(output_matrix(source));
    const bool usable = matrix != nullptr && !keep_logits && matrix->shape[0] < matrix->shape[1] &&
                        std::cmp_equal(matrix->shape[1], vocabulary_of(source));
    return usable ? matrix->shape[0] : vocabulary_of(source);
}

Subject chunk_subject(const ReferenceJob& job, const Chunks& chunks, int index,
                      const Target& target) {
    const bool builds = job.reference.from == Reference::From::build;
    return {builds                    ? Subject::Code::computing
            : job.reference.quantized ? Subject::Code::quantizing
                                      : Subject::Code::own,
            cache_key("reference", job.source, job.reference, chunks.chunk(index),
                      job.text.chat ? chunks.answers[index] : std::vector<int>(),
                      builds ? target.threads : 0)};
}

protocol::Done perform(const ReferenceJob& job, Workspace& space) {
    const Chunks chunks = read_chunks(job.text, job.chunks.back() + 1);
    ReferenceWriter writer(job, chunks, space);
    for (double done = 0; const int index : job.chunks) {
        space.progress(done++ / static_cast<double>(job.chunks.size()));
        const fs::path path = job.reference.chunk_file(index);
        std::ofstream out(path, std::ios::binary);
        writer.write(index, out);
        finish_writing(out, path);
        require_unchanged(job.source.location.stamps);
        space.reuse().adopt(chunk_subject(job, chunks, index, space.target), path,
                            space.functions_run());
    }
    return {};
}

protocol::Done perform(const BaseFileJob& job, Workspace& space) {
    const Gguf source(job.source.path());
    const Chunks chunks = read_chunks(job.text, job.chunks);
    const fs::path name = fs::path(job.target.path).filename();
    ReferenceReader reference(job.reference, source, chunks, space);
    std::ofstream out(job.target.path, std::ios::binary);
    out << kld_header(chunks, vocabulary_of(source));
    for (int index = 0; index < chunks.count; ++index) {
        space.progress(1.0 * index / chunks.count);
        for (int row = 0; row < chunks.scored(); ++row) {
            if (!all_finite(reference.row(index, row))) {
                throw Error("{} is not written: the reference has non-finite logits",
                            name.string());
            }
            out << kld_row(reference.row(index, row));
        }
        finish_writing(out, name);
    }
    return {};
}

ReferenceReader::ReferenceReader(const Reference& reference, const Gguf& source,
                                 const Chunks& chunks, Workspace& space)
    : reference_(reference),
      source_(source),
      chunks_(chunks),
      vocabulary_(vocabulary_of(source)),
      threads_(space.threads),
      weights_(source_reader(source, space.worker, space.build)),
      shared_(reference.projected(), source, chunks, space.cache) {
    if (reference.kld_base) {
        base_.emplace(reference.kld_base->path());
    }
}

size_t ReferenceReader::seek(int chunk, int row) {
    if (std::exchange(chunk_, chunk) != chunk) {
        in_ = open_file(reference_.chunk_file(chunk));
        first_ = 0;
        digests_.clear();
    }
    const auto read = [&](auto& values) {
        if (!in_.read(reinterpret_cast<char*>(values.data()), std::ssize(as_chars(values)))) {
            throw Error("{} was cut short during the run", reference_.chunk_file(chunk).string());
        }
    };
    while (row >= first_ + std::ssize(digests_)) {
        first_ += static_cast<int>(digests_.size());
        std::array<size_t, 2> shape{};
        read(shape);
        digests_.resize(shape[0]);
        read(digests_);
        states_.clear();
        std::vector<float>& rows = shape[1] == vocabulary_ ? logits_ : states_;
        rows.resize(shape[0] * shape[1]);
        read(rows);
    }
    return row - first_;
}

std::span<const float> ReferenceReader::row(int chunk, int row) {
    const size_t place = seek(chunk, row);
    if (!states_.empty()) {
        if (const std::span<const float> kept = shared_.row(chunk, first_, place); !kept.empty()) {
            return kept;
        }
        project(source_, weights_, threads_, states_, logits_);
        shared_.offer(chunk, first_, logits_);
        states_.clear();
    }
    return std::span(logits_).subspan(place * vocabulary_, vocabulary_);
}

bool ReferenceReader::is_own(int chunk, int row, std::span<const float> logits) {
    if (reference_.from != Reference::From::build) {
        return false;
    }
    const size_t place = seek(chunk, row);
    return digests_[place] == digest_of(logits);
}

TokenScore ReferenceReader::score(int chunk, int row, std::span<const float> logits) {
    const Token next =
        chunks_.tokens[int64_t{chunk} * chunks_.context + chunks_.position(chunk, row) + 1];
    if (base_) {
        return base_->score(chunk, row, logits, next);
    }
    const bool itself = reference_.from == Reference::From::none || is_own(chunk, row, logits);
    return score_token(itself ? logits : this->row(chunk, row), logits, next);
}

}  // namespace quantgate
