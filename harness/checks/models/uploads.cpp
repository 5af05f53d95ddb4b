#include "harness/checks/models/uploads.h"

#include <algorithm>
#include <future>

#include "base/error.h"
#include "base/sha256.h"
#include "base/text.h"
#include "harness/record/run.h"
#include "model/gguf_writer.h"
#include "model/kinship.h"

namespace quantgate {
namespace {

std::string preset_of(const Gguf& file, const Capabilities& build) {
    for (const auto& [name, id] : build.presets) {
        if (file.number("general.file_type") == id) {
            return name;
        }
    }
    return "unknown";
}

/// Stands for the model where no reference file is given.
std::string outline_of(const Gguf& file) {
    std::map<std::string, std::vector<int64_t>> shapes;
    for (const TensorInfo& tensor : file.tensors()) {
        shapes[tensor.name] = tensor.shape;
    }
    shapes.erase("output.weight");
    Sha256 hash;
    for (const auto& [name, shape] : shapes) {
        hash.add(name).add(shape);
    }
    return hash.add(file.array_bytes("tokenizer.ggml.tokens")).finish();
}

void use_kld_base(ModelSources& files, const fs::path& path, int context,
                  std::vector<std::string>& warnings) {
    const KldFile base(path);
    if (base.vocabulary() != vocabulary_of(*files.gguf)) {
        throw Error("{} has a vocabulary of {} tokens, and {} one of {}", path.string(),
                    base.vocabulary(), files.gguf->paths().front().string(),
                    vocabulary_of(*files.gguf));
    }
    if (context != 0 && context != base.chunks().context) {
        throw Error("{} was made with a context of {}, not {}", path.string(),
                    base.chunks().context, context);
    }
    const InputFile input{{path.string(), {{path.string(), stamp_of(path)}}}, sha256_of_file(path)};
    files.reference = {Reference::From::kld_file, input};
    files.protocol["reference"] = "lossy .kld " + input.sha256;
    warnings.push_back(fmt::format("the figures are lossy: {} holds 16-bit log-probabilities, "
                                   "which move a token's KLD by about 0.00005",
                                   path.filename().string()));
}

/// A file is named for its preset, so that a renamed upload is still the same case. Where two have
/// one preset, their files' names tell them apart.
void name_uploads(ModelSources& files, const std::vector<std::pair<std::string, Upload>>& given) {
    for (const auto& [chosen, upload] : given) {
        const auto twins = std::ranges::count_if(given, [&type = upload.type](const auto& other) {
            return other.first.empty() && other.second.type == type;
        });
        const std::string name =
            id_word(!chosen.empty() ? chosen
                    : twins == 1    ? upload.type
                                    : fs::path(upload.input.location.path).stem().string());
        if (name == kReference || !files.uploads.emplace(name, upload).second) {
            throw Error("the name '{}' of {} is taken; give it another with --quant NAME=FILE",
                        name, upload.input.location.path);
        }
    }
}

}  // namespace

std::shared_ptr<const Gguf> open_model(const fs::path& path) {
    auto file = std::make_shared<const Gguf>(path);
    if ((vocabulary_of(*file) == 0 && !is_projector(*file)) || file->tensors().empty()) {
        throw Error("{} is not a language model: it lacks a vocabulary or tensors", path.string());
    }
    return file;
}

bool is_original(const Gguf& file, const Capabilities& build) {
    const std::vector<std::string> released = {"mxfp4", "nvfp4", "f8_e4m3"};
    return !has_quantized_tensors(file) ||
           std::ranges::any_of(file.tensors(), [&](const TensorInfo& tensor) {
               return std::ranges::count(released, build.type(tensor).name) > 0;
           });
}

bool same_tokenizer(const Gguf& a, const Gguf& b) {
    const auto same = [&](const std::string& key) {
        return !key.starts_with("tokenizer.ggml.") ||
               (a.number(key) == b.number(key) && a.text(key) == b.text(key) &&
                a.array_bytes(key) == b.array_bytes(key));
    };
    return std::ranges::all_of(a.keys(), same) && std::ranges::all_of(b.keys(), same);
}

InputFile hashed(const Gguf& file) {
    Location location{file.paths().front().string()};
    for (const fs::path& part : file.paths()) {
        location.stamps[part.string()] = stamp_of(part);
    }
    return {location, file.sha256()};
}

ModelSources read_uploads(const ModelSpec& spec, const ReferenceOptions& options,
                          const Capabilities& build, std::vector<std::string>& warnings) {
    ModelSources files;
    if (!spec.file.empty()) {
        check_tensors(*(files.gguf = open_model(spec.file)), build);
    }
    std::vector<std::pair<std::string, Upload>> given;
    for (const std::string& word : spec.uploads) {
        const size_t equals = fs::exists(word) ? std::string::npos : word.find('=');
        const fs::path path = word.substr(equals + 1);
        if (is_later_part(path.string(), spec.uploads)) {
            continue;
        }
        const auto file = open_model(path);
        files.gguf = files.gguf ? files.gguf : file;
        const fs::path& first = files.gguf->paths().front();
        const auto [why, differences] = kinship(*files.gguf, *file);
        if (!why.empty()) {
            throw Error("{} is not a quant of {}: {}", path.string(), first.string(), why);
        }
        if (!differences.empty()) {
            warnings.push_back(fmt::format("{} is laid out otherwise than {}: {}",
                                           path.filename().string(), first.filename().string(),
                                           fmt::join(differences, "; ")));
        }
        check_tensors(*file, build);
        given.push_back(
            {equals == std::string::npos ? "" : word.substr(0, equals),
             {{{path.string()}},
              preset_of(*file, build),
              equals == std::string::npos ? path.filename().string() : word.substr(0, equals)}});
    }
    name_uploads(files, given);

    if (!options.kld_base.empty()) {
        use_kld_base(files, options.kld_base, spec.corpus.context, warnings);
    } else if (spec.file.empty()) {
        files.reference.from = Reference::From::none;
        files.protocol["reference"] = "no";
    } else if (options.source != "independent") {
        files.reference.from = Reference::From::build;
    } else if (!is_original(*files.gguf, build)) {
        throw Error("{} is quantized, and the independent pass needs F32, F16 or BF16",
                    spec.file.string());
    }
    // Last, as it takes long: a bad file is refused first.
    const std::shared_future source =
        std::async(std::launch::async, hashed, std::cref(*files.gguf));
    for (auto& [name, upload] : files.uploads) {
        const fs::path path = upload.input.location.path;
        upload.input = path == files.gguf->paths().front() ? source.get() : hashed(Gguf(path));
    }
    files.source = source.get();
    files.protocol["imatrix"] = "none";
    files.protocol["model"] = spec.file.empty() ? outline_of(*files.gguf) : files.source.sha256;
    return files;
}

}  // namespace quantgate
