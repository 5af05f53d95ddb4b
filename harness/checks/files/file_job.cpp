#include "harness/checks/files/file_job.h"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "base/text.h"
#include "harness/checks/files/source.h"
#include "harness/checks/models/model_file.h"
#include "model/gguf_writer.h"

namespace quantgate {
namespace {

/// A tensor's name after pruning; empty if its layer is gone.
std::string pruned_name(const TensorInfo& tensor, const std::vector<int32_t>& pruned) {
    const int layer = tensor.layer();
    if (layer < 0) {
        return tensor.name;
    }
    const auto below = std::ranges::count_if(pruned, [&](int gone) { return gone < layer; });
    return std::ranges::count(pruned, layer) > 0
               ? ""
               : fmt::format("blk.{}.{}", layer - below, tensor.role());
}

/// The job with an imatrix, or without. A failed check throws BuildFailure.
class FileCheck {
  public:
    FileCheck(const FileJob& job, Workspace& space, const Gguf& source, const MixWay& way)
        : job_(job),
          way_(way),
          space_(space),
          source_(source),
          folder_(space.scratch / "weightless-"),
          request_(request_for(job.recipe, space.build)) {
        request_.source = source.paths().front().string();
        request_.imatrix = way.has_imatrix ? imatrix_for(job.weightless) : Imatrix();
        for (auto& [name, values] : request_.imatrix) {
            values.insert(values.end(), job.flaw == Flaw::misfit_imatrix ? 1 : 0, 1);
            values.back() = job.flaw == Flaw::nan_imatrix ? NAN : values.back();
        }
        request_.options = job.options;
        request_.options.may_refuse = true;
        request_.options.blank = !job.weightless.has_weights;
    }

    /// Adds its way to the mix, the file to the hash, and the build's messages to the log.
    void run(FileMix& mix, Sha256& hash, Sha256& log) {
        const bool taken = quantize(1, 0);
        log.add(space_.worker.call(protocol::LastLog()));
        if (const char* wrong = if_taken()) {
            require(!taken, "wrong file", wrong);
            require(!quantize(3, 0), "wrong file", fmt::format("on 3 threads, {}", wrong));
        }
        if (!taken) {
            mix.add(way_, no_file(kRefused));
            if (!fs::is_empty(folder_.path())) {
                hash.add(std::string("a part was written"));
            }
            return;
        }
        if (job_.options.dry_run) {
            require(fs::is_empty(folder_.path()), "wrong file", "a dry run wrote a file");
            mix.add(way_, no_file(kNothingWritten));
            return;
        }
        const Gguf file(written(1, 0));
        check_metadata(file);
        check_tensors(file);
        require_obeyed(job_.recipe, source_, file.tensors(), space_.build);
        hash.add(file.sha256());
        if (job_.weightless.has_weights) {
            // The buffer ends within an expert's matrix, and has more rows than one thread takes.
            for (const auto& [threads, buffer] :
                 {std::pair{3, 0}, {2, 120'000}, {1, 5000}, {kAnyThreads, 0}}) {
                require(
                    quantize(threads, buffer) &&
                        Gguf(written(threads, buffer)).sha256() == file.sha256(),
                    kNondeterminism,
                    fmt::format(
                        "on {} the file is not what it is on one",
                        threads_text(threads) +
                            (buffer > 0 ? fmt::format(" with {} bytes of buffer", buffer) : "")));
            }
        }
        mix.add(way_, mix_of(file.tensors(), space_.build));
    }

  private:
    static constexpr int kAnyThreads = -1;  ///< Leaves their number to the build.

    static std::string threads_text(int threads) {
        return threads == kAnyThreads ? "the build's own number of threads"
                                      : fmt::format("{} threads", threads);
    }

    static void require(bool sound, const char* cause, const std::string& detail) {
        if (!sound) {
            throw BuildFailure({cause, detail});
        }
    }

    /// Null if the build may take the job.
    [[nodiscard]] const char* if_taken() const {
        switch (job_.flaw) {
            case Flaw::none:
                break;
            case Flaw::misfit_imatrix:
                return way_.has_imatrix ? "an imatrix of the wrong size was taken" : nullptr;
            case Flaw::nan_imatrix:
                return way_.has_imatrix ? "an imatrix with NaN was taken" : nullptr;
            case Flaw::weight:
                return "a weight that the type cannot hold was taken";
            case Flaw::unwritable:
                return "a file that cannot be written was reported as made";
        }
        return nullptr;
    }

    [[nodiscard]] fs::path target(int threads, int buffer) const {
        return folder_.path() / fmt::format("{}{}-{}",
                                            job_.flaw == Flaw::unwritable ? "absent/" : "", threads,
                                            buffer);
    }

    [[nodiscard]] fs::path written(int threads, int buffer) const {
        fs::path path = target(threads, buffer);
        path = job_.options.keep_split ? fs::path(part_name(path, 0, job_.source_parts)) : path;
        require_sound(path, job_.options.pruned.empty() ? &source_ : nullptr, space_.build);
        return path;
    }

    bool quantize(int threads, int buffer) {
        request_.target = target(threads, buffer).string();
        request_.threads = threads;
        request_.options.buffer = buffer;
        space_.worker.step("quantizing on " + threads_text(threads));
        return space_.worker.call(request_);
    }

    void check_metadata(const Gguf& file) const {
        std::map<std::string, std::pair<std::optional<double>, std::string>> expected;
        for (const std::string& key : source_.keys()) {
            if (job_.options.keep_split || !key.starts_with("split.")) {
                expected[key] = {source_.number(key), source_.text(key)};
            } else {
                expected[key] = {};
            }
        }
        if (!job_.options.only_copy) {
            expected["general.file_type"].first = request_.preset;
        }
        expected[job_.weightless.architecture + ".block_count"].first =
            job_.weightless.layers - std::ssize(job_.options.pruned);
        for (const auto& [key, kind, number, text] : job_.options.metadata) {
            expected[key] = {text.empty() ? std::optional(number) : std::nullopt, text};
        }
        for (const auto& [key, value] : expected) {
            require(value == std::pair(file.number(key), file.text(key)), "wrong file",
                    fmt::format("the metadata {} is lost, or has a wrong value", key));
        }
        require(file.number("general.quantization_version").has_value(), "wrong file",
                "general.quantization_version is missing");
    }

    void check_tensors(const Gguf& file) const {
        size_t kept = 0;
        for (const TensorInfo& original : source_.tensors()) {
            const std::string name = pruned_name(original, job_.options.pruned);
            if (name.empty()) {
                continue;
            }
            ++kept;
            const TensorInfo* tensor = file.find(name);
            require(tensor != nullptr && tensor->shape == original.shape &&
                        tensor->part == (job_.options.keep_split ? original.part : 0),
                    "wrong file", name + " is missing, of another shape or in another part");
            const bool stays = job_.options.only_copy || original.shape[1] == 1 ||
                               (job_.options.leave_output && name == "output.weight");
            require(!stays || tensor->type == original.type, "wrong type",
                    name + " should have been left as it was");
            if (job_.weightless.has_weights) {
                check_bytes(original, *tensor, file);
            }
        }
        require(kept == file.tensors().size(), "wrong file", "the file has tensors too many");
    }

    /// Each matrix must be what ggml_quantize_chunk makes of it alone, with its own importances.
    void check_bytes(const TensorInfo& original, const TensorInfo& tensor, const Gguf& file) const {
        const Type from = space_.build.type(original);
        const Type to = space_.build.type(tensor);
        const std::string_view before = source_.data(original, from.size_of(original.elements));
        const std::string_view after = file.data(tensor, to.size_of(tensor.elements));
        if (from.id == to.id) {
            require(before == after, "wrong bytes", tensor.name + " was changed in copying");
            return;
        }
        space_.worker.step("quantizing " + tensor.name + " alone");
        const int64_t columns = tensor.shape[0];
        std::vector<float> values(columns * tensor.shape[1]);
        const size_t size = to.size_of(std::ssize(values));
        for (int64_t expert = 0; expert < tensor.shape[2]; ++expert) {
            space_.worker.decode(from, &before[expert * from.size_of(std::ssize(values))], values);
            QuantizerCall call{to.id, columns, values};
            if (const auto own = request_.imatrix.find(original.name);
                own != request_.imatrix.end()) {
                call.importance = std::span(own->second).subspan(expert * columns, columns);
            }
            require(
                as_chars(space_.worker.quantize(call).bytes) == after.substr(expert * size, size),
                "wrong bytes",
                fmt::format("{}{} ({}) is not what quantizing it alone gives",
                            tensor.shape[2] > 1 ? fmt::format("expert {} of ", expert) : "",
                            tensor.name, to.name));
        }
    }

    const FileJob& job_;
    const MixWay& way_;
    Workspace& space_;
    const Gguf& source_;
    TemporaryFolder folder_;
    protocol::QuantizeModel request_;
};

/// A preset that the build only declares is declined even for a plain copy.
bool is_offered(const FileJob& job, Workspace& space, const fs::path& source) {
    protocol::QuantizeModel request = request_for({.preset = job.recipe.preset}, space.build);
    request.source = source.string();
    request.target = (source.parent_path() / "copy").string();
    request.options.only_copy = true;
    space.worker.step("copying");
    return space.worker.call(request);
}

}  // namespace

Result perform(const FileJob& job, Workspace& space) {
    const TemporaryFolder folder(space.scratch / "weightless-");
    const Gguf source(write_source(job.weightless, space.build.type(job.source_type),
                                   job.source_parts, space.worker, folder.path()));
    if (job.flaw != Flaw::weight && !is_offered(job, space, source.paths().front())) {
        return not_offered();
    }
    Result result;
    Sha256 files;
    Sha256 log;
    for (const MixWay& way : std::span(kMixWays).first(2)) {
        try {
            FileCheck(job, space, source, way).run(result.mix, files, log);
        } catch (const BuildFailure& failure) {
            space.worker.end_session();
            result.add_fault(way.has_imatrix ? 0 : 1,
                             {failure.fault.cause,
                              failure.fault.detail + (way.has_imatrix ? "" : ", with no imatrix")});
        }
    }
    if (result.status != Status::ok) {
        result.mix = {};
        return result;
    }
    result.hashes = {
        {"types", sha256(result.mix.text())}, {"output", files.finish()}, {"log", log.finish()}};
    return result;
}

}  // namespace quantgate
