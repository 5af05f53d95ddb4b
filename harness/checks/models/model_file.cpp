#include "harness/checks/models/model_file.h"

#include <algorithm>

#include "base/text.h"

namespace quantgate {
namespace {

/// Keeps quantized tensors in the cache for the worker, by their values and the quantizing code.
class TensorCache {
  public:
    explicit TensorCache(Workspace& space) : space_(space) {}

    std::string answer(uint32_t message, std::string_view body) {
        if (message == protocol::Callbacks::number_of<protocol::TensorBytes>()) {
            const auto [key, bytes, entered] = wire::decode<protocol::TensorBytes>(body);
            space_.reuse().put(subject_of(key), as_chars(bytes),
                               functions_run_of(space_.build.fingerprints, entered));
            return wire::encode(protocol::Done());
        }
        const auto piece = wire::decode<protocol::TensorPiece>(body);
        values_.add(piece.values);
        protocol::CachedTensor cached;
        if (piece.last) {
            cached.key =
                cache_key("tensor", piece.type, piece.columns, piece.importance, values_.finish());
            values_ = Sha256();
            if (const auto bytes = space_.reuse().get(subject_of(cached.key), space_.inherited)) {
                cached.bytes.emplace(bytes->begin(), bytes->end());
            }
        }
        return wire::encode(cached);
    }

  private:
    static Subject subject_of(const std::string& key) {
        return {Subject::Code::quantizing, key, /*by_llama=*/false};
    }

    Workspace& space_;
    Sha256 values_;
};

/// llama.h declares these presets for converted files, and llama_model_quantize does not offer
/// them. So the layers get the type by an override.
std::optional<Mix> substitute_for(const Mix& recipe) {
    if (!recipe.name.empty() || (recipe.preset != "NVFP4" && recipe.preset != "F8_E4M3")) {
        return std::nullopt;
    }
    return Mix{.preset = "Q8_0", .tensors = {{"^blk\\.", recipe.preset}}};
}

/// Whether llama.cpp may refuse a tensor that the imatrix lacks. Other presets are left to make
/// the file that llama-quantize makes.
bool may_need_importance(const Mix& recipe) {
    return !recipe.tensors.empty() ||
           std::ranges::any_of(
               std::array{"iq1_", "iq2_", "iq3_x", "q2_k_s"},
               [&](const char* start) { return lower(recipe.preset).starts_with(start); });
}

}  // namespace

Subject file_subject(const ModelFile& file, const Target& target) {
    return {Subject::Code::quantizing, cache_key("file", file, target.threads)};
}

OpenModel::OpenModel(const ModelFile& file, Workspace& space)
    : file_(file), space_(space), source_(file.source.path()), folder_(space.scratch / "file-") {
    const Subject subject = file_subject(file, space.target);
    if (!file.recipe) {
        gguf_.emplace(file.upload.value_or(file.source).path());
        identity_ = subject.inputs;
        return;
    }
    const fs::path path = folder_.path() / "model.gguf";
    identity_ = space.reuse().fetch(subject, path, space.inherited);
    if (!identity_) {
        const std::optional<Mix> substitute = substitute_for(*file.recipe);
        if (!quantize(*file.recipe, path) && !(substitute && quantize(*substitute, path))) {
            return;
        }
        require_unchanged(file.source.location.stamps);
        require_sound(path, &source_, space.build);
        require_obeyed(*file.recipe, source_, Gguf(path).tensors(), space.build);
        identity_ = space.reuse().adopt(subject, path, space.functions_run());
        space.set_aside_what_ran();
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
    protocol::QuantizeModel request = request_for(recipe, space_.build);
    request.source = source_.paths().front().string();
    request.target = target.string();
    request.imatrix = file_.is_static ? Imatrix() : imatrix();
    if (!request.imatrix.empty() && may_need_importance(recipe)) {
        fill_prediction_layers(request.imatrix, source_);
    }
    request.options.requantize = has_quantized_tensors(source_);
    request.threads = space_.threads;
    request.share_tensors =
        4e6 * megaweights_of(source_) < static_cast<double>(space_.cache.budget());
    for (const fs::path& part : source_.paths()) {
        request.source_parts.push_back(fs::canonical(part).string());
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

WeightReader build_reader(const Gguf& file, Worker& worker, const Capabilities& build) {
    return [&](const TensorInfo& tensor, int64_t first, std::span<float> out) {
        const Type type = build.type(tensor);
        const char* start = &file.data(tensor, type.size_of(tensor.elements))[type.size_of(first)];
        const int64_t skipped = first % type.block;
        if (skipped == 0 && std::ssize(out) % type.block == 0) {
            worker.decode(type, start, out);
            return;
        }
        // Rows that are interleaved with these have to be decoded too.
        std::vector<float> whole((skipped + out.size() + type.block - 1) / type.block * type.block);
        worker.decode(type, start, whole);
        std::copy_n(whole.begin() + skipped, out.size(), out.begin());
    };
}

WeightReader OpenModel::reader() const {
    return build_reader(gguf(), space_.worker, space_.build);
}

WeightReader source_reader(const Gguf& file, Worker& worker, const Capabilities& build) {
    return [own = float_reader(file), builds = build_reader(file, worker, build)](
               const TensorInfo& tensor, int64_t first, std::span<float> out) {
        (tensor.is_float() ? own : builds)(tensor, first, out);
    };
}

Result not_offered(const ModelFile& file) {
    return {.status = Status::absent,
            .detail =
                fmt::format("llama_model_quantize does not offer the preset for this model, or {}",
                            file.is_static ? "not without an imatrix" : "a mix's overrides")};
}

}  // namespace quantgate
