#include "harness/checks/models/model_file.h"

#include <algorithm>

#include "base/error.h"
#include "base/folders.h"
#include "base/text.h"

namespace quantgate {
namespace {

/// Keeps quantized tensors in the cache for the worker, by their values and the quantizing code.
class TensorCache {
  public:
    explicit TensorCache(const Workspace& space) : space_(space) {}

    std::string answer(uint32_t message, std::string_view body) {
        if (message == protocol::Callbacks::number_of<protocol::TensorBytes>()) {
            const auto [key, bytes] = wire::decode<protocol::TensorBytes>(body);
            space_.cache.put(key, as_chars(bytes));
            return wire::encode(protocol::Done());
        }
        const auto piece = wire::decode<protocol::TensorPiece>(body);
        values_.add(piece.values);
        protocol::CachedTensor cached;
        if (piece.last) {
            cached.key = cache_key("tensor", space_.build.fingerprints.quantizing, piece.type,
                                   piece.columns, piece.importance, values_.finish());
            values_ = Sha256();
            if (const auto bytes = space_.cache.get(cached.key)) {
                cached.bytes.emplace(bytes->begin(), bytes->end());
            }
        }
        return wire::encode(cached);
    }

  private:
    const Workspace& space_;
    Sha256 values_;
};

WeightReader build_reader(const Gguf& file, Workspace& space) {
    return [&](const TensorInfo& tensor, int64_t first, std::span<float> out) {
        const Type& type = space.build.type(static_cast<int>(tensor.type));
        space.worker.decode(
            type, &file.data(tensor, type.size_of(tensor.elements))[type.size_of(first)], out);
    };
}

/// A file that the build has just written, and said that it had, is the build's fault if it cannot
/// be read.
void require_sound(const fs::path& path, const Gguf& source, const Capabilities& build) try {
    const Gguf file(path);
    check_tensors(file, build);
    if (const std::string why = unlike(source, file); !why.empty()) {
        throw Error("{} is not a quant of its source: {}", path.string(), why);
    }
} catch (const Error& error) {
    if (fs::space(path.parent_path()).available < kMiB) {
        throw Error("the build could not write to {}; is the disk full?", cache_folder().string());
    }
    const std::string what = replace_all(error.what(), path.string(), "the file");
    throw BuildFailure({"corrupt file", "llama_model_quantize reported success, but " +
                                            what.substr(0, what.find(';'))});
}

}  // namespace

void check_tensors(const Gguf& file, const Capabilities& build) {
    for (const TensorInfo& tensor : file.tensors()) {
        const auto type = std::ranges::find(build.types, static_cast<int>(tensor.type), &Type::id);
        if (type == build.types.end()) {
            throw Error("{} has a tensor of type {}, which the build does not know: {}",
                        file.paths().front().string(), tensor.type, tensor.name);
        }
        std::ignore = file.data(tensor, type->size_of(tensor.elements));
    }
}

std::string file_key(const ModelFile& file, const Capabilities& build, const Target& target) {
    return cache_key("file", file, build.fingerprints.quantizing, target.threads);
}

OpenModel::OpenModel(const ModelFile& file, Workspace& space)
    : file_(file), space_(space), source_(file.source.path()), folder_(space.scratch / "file-") {
    const std::string key = file_key(file, space.build, space.target);
    if (!file.recipe) {
        gguf_.emplace(file.upload.value_or(file.source).path());
        identity_ = key;
        return;
    }
    const fs::path path = folder_.path() / "model.gguf";
    if (!(identity_ = space.cache.fetch(key, path))) {
        if (!quantize(*file.recipe, path)) {
            return;
        }
        require_unchanged(file.source.location.stamps);
        require_sound(path, source_, space.build);
        identity_ = space.cache.adopt(key, path);
        if (fs::file_size(path) >
            space.cache.budget() / 1000) {  // smaller ones wait for the run's end
            space.cache.trim();
        }
    }
    gguf_.emplace(path);
}

Imatrix OpenModel::imatrix() const {
    return file_.imatrix ? wire::decode<Imatrix>(MappedFile(file_.imatrix->path()).bytes())
                         : Imatrix();
}

bool OpenModel::quantize(const Mix& recipe, const fs::path& target) const {
    const Capabilities& build = space_.build;
    const auto id_of = [&](const std::string& type) {
        return type.empty() ? -1 : build.type(type).id;
    };
    protocol::QuantizeModel request{.source = source_.paths().front(),
                                    .target = target,
                                    .preset = build.presets.at(build.preset(recipe.preset)),
                                    .pure = recipe.pure,
                                    .output_type = id_of(recipe.output),
                                    .embedding_type = id_of(recipe.embedding),
                                    .imatrix = imatrix(),
                                    .threads = space_.threads,
                                    .share_tensors = 4e6 * megaweights_of(source_) <
                                                     static_cast<double>(space_.cache.budget())};
    for (const fs::path& part : source_.paths()) {
        request.source_parts.push_back(fs::canonical(part));
    }
    for (const auto& [pattern, type] : recipe.tensors) {
        request.overrides.emplace_back(pattern, id_of(type));
    }
    TensorCache tensors(space_);
    space_.worker.step("quantizing");
    return space_.worker.call(request, [&](uint32_t message, std::string_view body) {
        return tensors.answer(message, body);
    });
}

Llama OpenModel::load(Settings settings, const std::optional<Watch>& watch) const {
    settings.threads = settings.threads > 0 ? settings.threads : space_.threads;
    Llama llama(space_.worker);
    llama.load(gguf().paths().front(), settings, watch);
    return llama;
}

WeightReader OpenModel::reader() const {
    return build_reader(gguf(), space_);
}

WeightReader source_reader(const Gguf& file, Workspace& space) {
    return [own = float_reader(file), builds = build_reader(file, space)](
               const TensorInfo& tensor, int64_t first, std::span<float> out) {
        (tensor.is_float() ? own : builds)(tensor, first, out);
    };
}

Result not_offered() {
    return {.status = Status::absent,
            .detail = "llama_model_quantize does not offer the preset, or a mix's overrides"};
}

}  // namespace quantgate
