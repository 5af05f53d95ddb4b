#include "harness/run/reference.h"

#include <cstring>

#include "base/error.h"
#include "harness/run/model_setup.h"

namespace quantgate {
namespace {

/// A chunk's file is a series of blocks: the row count and the row length, a digest of each row's
/// logits, and the rows. Rows as long as the vocabulary are logits; shorter ones are states.
constexpr size_t kBlockRows = 128;
/// States stand for the build's logits only if they give them back within this mean KLD, which is
/// the floor under which no change is judged.
constexpr double kFaithful = 1e-6;

using Views = std::span<const std::span<const float>>;

fs::path chunk_file(const Subject& subject, int index) {
    return subject.folder / fmt::format("reference-{}", index);
}

std::string chunk_key(const Subject& subject, const Rig& rig, int index) {
    const Fields& protocol = subject.protocol;
    const bool own = subject.reference == Reference::independent;
    return cache_key(
        {"reference", protocol.at("model"), as_chars(subject.chunks.chunk(index)),
         subject.keep_logits ? "logits" : "states",
         own ? rig.offer.fingerprints.own
             : fmt::format("{} {} {} {}", rig.offer.fingerprints.computing, protocol.at("device"),
                           protocol.at("flash_attention"), rig.target.threads)});
}

size_t digest_of(std::span<const float> row) {
    return std::hash<std::string_view>()(as_chars(row));
}

size_t state_width(const Subject& subject) {
    const TensorInfo* matrix = subject.file->find(output_matrix(*subject.file));
    const bool usable = matrix != nullptr && !subject.keep_logits &&
                        matrix->shape[0] < matrix->shape[1] &&
                        std::cmp_equal(matrix->shape[1], subject.vocabulary);
    return usable ? matrix->shape[0] : subject.vocabulary;
}

/// Gathers what the build multiplies by the output matrix.
struct StateObserver final : ProductObserver {
    [[nodiscard]] bool wants(const char* tensor) const override { return tensor == name; }
    void observe(const Product& product) override {
        states.insert(states.end(), product.input.begin(), product.input.end());
    }

    std::string name;
    std::vector<float> states;
};

class ReferenceWriter {
  public:
    ReferenceWriter(Worker& worker, const Subject& subject, const Offer& offer)
        : worker_(worker),
          subject_(subject),
          offer_(offer),
          width_(state_width(subject)),
          weights_(source_reader(*subject.file, offer, worker)) {
        if (subject.reference == Reference::build) {
            observer_.name = output_matrix(*subject.file);
            Settings settings = subject.settings;
            settings.key_type = settings.value_type = kF16;
            settings.observer = width_ < subject.vocabulary ? &observer_ : nullptr;
            PresetFile(worker, subject, offer, kReference).load(settings);
        }
    }

    void write(int index, std::ostream& out) {
        if (subject_.reference == Reference::independent) {
            write_independent(index, out);
            return;
        }
        decode_chunk(worker_, subject_, index, [&](Views rows) {
            for (size_t first = 0; first < rows.size(); first += kBlockRows) {
                write_builds(rows.subspan(first, std::min(kBlockRows, rows.size() - first)), first,
                             out);
            }
            observer_.states.clear();
            return true;
        });
    }

  private:
    void write_independent(int index, std::ostream& out) {
        worker_.pulse().step("running the independent forward pass");
        const Gguf& file = *subject_.file;
        const std::vector<Token> tokens = subject_.chunks.chunk(index);
        const std::vector<float> states =
            ForwardPass(file, weights_, worker_.threads())
                .states(std::span(tokens).first(tokens.size() - 1), subject_.chunks.first_scored());
        const auto all = static_cast<size_t>(subject_.chunks.scored());
        for (size_t first = 0; first < all; first += kBlockRows) {
            const size_t rows = std::min(kBlockRows, all - first);
            std::span block = std::span(states).subspan(first * (states.size() / all),
                                                        rows * (states.size() / all));
            if (width_ == subject_.vocabulary) {
                project(file, weights_, worker_.threads(), block, logits_);
                block = logits_;
            }
            out << as_chars(std::array{rows, width_}) << as_chars(std::vector<size_t>(rows))
                << as_chars(block);
        }
    }

    void write_builds(Views rows, size_t first, std::ostream& out) {
        std::vector<size_t> digests(rows.size());
        std::ranges::transform(rows, digests.begin(), digest_of);
        const std::vector<float> states = faithful_states(rows, first);
        out << as_chars(std::array{rows.size(), states.empty() ? subject_.vocabulary : width_})
            << as_chars(digests) << as_chars(states);
        for (const auto row : states.empty() ? rows : Views()) {
            out << as_chars(row);
        }
    }

    /// Nothing where more than the output matrix makes the logits, such as a soft cap.
    std::vector<float> faithful_states(Views rows, size_t first) {
        if (observer_.states.size() < (first + rows.size()) * width_) {
            return {};
        }
        const auto seen = std::span(observer_.states).subspan(first * width_, rows.size() * width_);
        std::vector<std::vector<float>> candidates(1, {seen.begin(), seen.end()});
        // CPU kernels round the states to the matrix's own type, for F16, BF16 and Q8_0.
        if (const Type& type =
                offer_.type(static_cast<int>(subject_.file->find(observer_.name)->type));
            type.has_plain_encoder && type.id != kF32) {
            std::vector<char> rounded(type.size_of(std::ssize(seen)));
            worker_.ggml().encode(type, seen, rounded.data());
            worker_.ggml().decode(type, rounded.data(),
                                  *candidates.emplace(candidates.begin(), seen.size()));
        }
        // BLAS rounds nothing.
        std::rotate(candidates.begin(),
                    candidates.end() - (worker_.target().device == "blas" ? 1 : 0),
                    candidates.end());
        for (const std::vector<float>& states : candidates) {
            project(*subject_.file, weights_, worker_.threads(), states, logits_);
            double sum = 0;
            for (size_t i = 0; i < rows.size(); ++i) {
                sum +=
                    score_token(rows[i],
                                std::span(logits_).subspan(i * rows[i].size(), rows[i].size()), 0)
                        .kld;
            }
            if (sum < kFaithful * static_cast<double>(rows.size())) {
                return states;
            }
        }
        return {};
    }

    Worker& worker_;
    const Subject& subject_;
    const Offer& offer_;
    size_t width_;
    WeightReader weights_;
    StateObserver observer_;
    std::vector<float> logits_;
};

void finish_writing(std::ostream& out, const fs::path& path) {
    if (!out.flush()) {
        throw Error("cannot write {}: {}", path.string(), std::strerror(errno));
    }
}

}  // namespace

void extend_reference(const Rig& rig, Subject& subject, int count) {
    if (subject.fault || subject.reference == Reference::kld_file ||
        subject.reference == Reference::none) {
        return;
    }
    std::vector<int> lacking;
    for (int& index = subject.reference_chunks; index < count; ++index) {
        if (!rig.cache.fetch(chunk_key(subject, rig, index), chunk_file(subject, index))) {
            lacking.push_back(index);
        }
    }
    if (lacking.empty()) {
        return;
    }
    rig.scratch.require_space(4.0 * subject.chunks.scored() *
                              static_cast<double>(lacking.size() * state_width(subject)));
    run_step(rig.target, subject, "reference logits", [&](Worker& worker) {
        ReferenceWriter writer(worker, subject, rig.offer);
        for (double done = 0; const int index : lacking) {
            worker.pulse().set_done(done++ / static_cast<double>(lacking.size()));
            std::ofstream out(chunk_file(subject, index), std::ios::binary);
            writer.write(index, out);
            finish_writing(out, chunk_file(subject, index));
            require_unchanged(subject.stamps);
            rig.cache.adopt(chunk_key(subject, rig, index), chunk_file(subject, index));
        }
        return std::string();
    });
}

void write_kld_base(const Rig& rig, Subject& subject, const fs::path& path) {
    const Chunks& chunks = subject.chunks;
    const TemporaryFolder staging(fs::absolute(path).parent_path() / ".quantgate-");
    require_space(staging.path(),
                  1.0 * chunks.count * chunks.scored() *
                      static_cast<double>(kld_row_size(subject.vocabulary)),
                  "make room, or ask for fewer --chunks");
    extend_reference(rig, subject, chunks.count);
    const auto written =
        run_step(rig.target, subject, "writing the base file", [&](Worker& worker) {
            ReferenceReader reference(worker, subject, rig.offer);
            std::ofstream out(staging.path() / "base", std::ios::binary);
            out << kld_header(chunks, subject.vocabulary);
            for (int index = 0; index < chunks.count; ++index) {
                worker.pulse().step("writing the base file");
                worker.pulse().set_done(1.0 * index / chunks.count);
                for (int row = 0; row < chunks.scored(); ++row) {
                    if (!all_finite(reference.row(index, row))) {
                        throw Error("{} is not written: the reference has non-finite logits",
                                    path.string());
                    }
                    out << kld_row(reference.row(index, row));
                }
                finish_writing(out, path);
            }
            return std::string();
        });
    if (written) {
        fs::rename(staging.path() / "base", path);
    }
}

ReferenceReader::ReferenceReader(Worker& worker, const Subject& subject, const Offer& offer)
    : worker_(worker), subject_(subject), weights_(source_reader(*subject.file, offer, worker)) {
    if (subject.reference == Reference::kld_file) {
        base_.emplace(subject.kld_base);
    }
}

size_t ReferenceReader::seek(int chunk, int row) {
    if (std::exchange(chunk_, chunk) != chunk) {
        in_ = open_file(chunk_file(subject_, chunk));
        first_ = 0;
        digests_.clear();
    }
    const auto read = [&](auto& values) {
        if (!in_.read(reinterpret_cast<char*>(values.data()), std::ssize(as_chars(values)))) {
            throw Error("{} was cut short during the run", chunk_file(subject_, chunk).string());
        }
    };
    while (row >= first_ + std::ssize(digests_)) {
        first_ += static_cast<int>(digests_.size());
        std::array<size_t, 2> shape{};
        read(shape);
        digests_.resize(shape[0]);
        read(digests_);
        states_.clear();
        std::vector<float>& rows = shape[1] == subject_.vocabulary ? logits_ : states_;
        rows.resize(shape[0] * shape[1]);
        read(rows);
    }
    return row - first_;
}

std::span<const float> ReferenceReader::row(int chunk, int row) {
    const size_t place = seek(chunk, row);
    if (!states_.empty()) {
        project(*subject_.file, weights_, worker_.threads(), states_, logits_);
        states_.clear();
    }
    return std::span(logits_).subspan(place * subject_.vocabulary, subject_.vocabulary);
}

TokenScore ReferenceReader::score(int chunk, int row, std::span<const float> logits) {
    const Chunks& chunks = subject_.chunks;
    const Token next =
        chunks.tokens[int64_t{chunk} * chunks.context + chunks.first_scored() + row + 1];
    if (base_) {
        return base_->score(chunk, row, logits, next);
    }
    bool itself = subject_.reference == Reference::none;
    if (subject_.reference == Reference::build) {
        const size_t place = seek(chunk, row);
        itself = digests_[place] == digest_of(logits);
    }
    return score_token(itself ? logits : this->row(chunk, row), logits, next);
}

}  // namespace quantgate
