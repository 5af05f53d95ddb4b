#include "harness/run/uploads.h"

#include <algorithm>

#include "base/error.h"
#include "base/sha256.h"
#include "base/text.h"
#include "model/kld_file.h"

namespace quantgate {
namespace {

/// Refuses truncated files, and types that the build lacks.
void check_tensors(const Gguf& file, const Offer& offer) {
    for (const TensorInfo& tensor : file.tensors()) {
        const auto type = std::ranges::find(offer.types, static_cast<int>(tensor.type), &Type::id);
        if (type == offer.types.end()) {
            throw Error("{} has a tensor of type {}, which the build does not know: {}",
                        file.paths().front().string(), tensor.type, tensor.name);
        }
        std::ignore = file.data(tensor, type->size_of(tensor.elements));
    }
}

std::string preset_of(const Gguf& file, const Offer& offer) {
    for (const auto& [name, id] : offer.presets) {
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

void use_kld_base(Subject& subject, const fs::path& path, std::vector<std::string>& warnings) {
    const KldFile base(path);
    if (base.vocabulary() != subject.vocabulary) {
        throw Error("{} has a vocabulary of {} tokens, and {} one of {}", path.string(),
                    base.vocabulary(), subject.spec.file.string(), subject.vocabulary);
    }
    if (subject.spec.context != 0 && subject.spec.context != base.chunks().context) {
        throw Error("{} was made with a context of {}, not {}", path.string(),
                    base.chunks().context, subject.spec.context);
    }
    subject.spec.context = base.chunks().context;
    subject.kld_base = path;
    subject.reference = Reference::kld_file;
    subject.stamps[path] = stamp_of(path);
    subject.protocol["reference"] = "lossy .kld " + sha256_of_file(path);
    warnings.push_back(fmt::format("the figures are lossy: {} holds 16-bit log-probabilities, "
                                   "which move a token's KLD by about 0.00005",
                                   path.filename().string()));
}

/// A shell pattern names every part of a split model, and the first stands for them all.
bool is_later_part(const std::string& path, const std::vector<std::string>& words) {
    const size_t count = path.rfind("-of-");
    return count != std::string::npos && count >= 5 && path.substr(count - 5, 5) != "00001" &&
           std::ranges::count(words, std::string(path).replace(count - 5, 5, "00001")) > 0;
}

/// A file is named for its preset, so that a renamed upload is still the same case. Where two have
/// one preset, their files' names tell them apart.
void name_uploads(Subject& subject, const std::vector<std::pair<std::string, Upload>>& given) {
    for (const auto& [chosen, upload] : given) {
        const auto twins = std::ranges::count_if(given, [&type = upload.type](const auto& other) {
            return other.first.empty() && other.second.type == type;
        });
        const std::string name = id_word(!chosen.empty() ? chosen
                                         : twins == 1    ? upload.type
                                                         : upload.path.stem().string());
        if (name == kReference || !subject.uploads.emplace(name, upload).second) {
            throw Error("the name '{}' of {} is taken; give it another with --quant NAME=FILE",
                        name, upload.path.string());
        }
    }
}

}  // namespace

std::shared_ptr<const Gguf> open_model(const fs::path& path, Subject& subject) {
    auto file = std::make_shared<const Gguf>(path);
    subject.vocabulary = static_cast<size_t>(
        std::clamp(file->number("tokenizer.ggml.tokens").value_or(0), 0.0, 1e9));
    if (subject.vocabulary == 0 || file->tensors().empty()) {
        throw Error("{} is not a language model: it lacks a vocabulary or tensors", path.string());
    }
    subject.megaweights = 0;
    for (const TensorInfo& tensor : file->tensors()) {
        subject.megaweights += static_cast<double>(tensor.elements) / 1e6;
    }
    for (const fs::path& part : file->paths()) {
        subject.stamps[part] = stamp_of(part);
    }
    return file;
}

void read_uploads(Subject& subject, const Options& options, const Offer& offer,
                  std::vector<std::string>& warnings) {
    if (!options.model.empty()) {
        check_tensors(*(subject.file = open_model(options.model, subject)), offer);
    }
    std::vector<std::pair<std::string, Upload>> given;
    for (const std::string& word : options.uploads) {
        const size_t equals = fs::exists(word) ? std::string::npos : word.find('=');
        const fs::path path = word.substr(equals + 1);
        if (is_later_part(path, options.uploads)) {
            continue;
        }
        const auto file = open_model(path, subject);
        subject.file = subject.file ? subject.file : file;
        if (const std::string why = unlike(*subject.file, *file); !why.empty()) {
            throw Error("{} is not a quant of {}: {}", path.string(),
                        subject.file->paths().front().string(), why);
        }
        check_tensors(*file, offer);
        if (const char* key = "tokenizer.ggml.pre"; file->text(key) != subject.file->text(key)) {
            warnings.push_back(fmt::format(
                "{} names another pre-tokenizer ('{}'); it is scored on the reference's tokens",
                path.string(), file->text(key)));
        }
        given.push_back({equals == std::string::npos ? "" : word.substr(0, equals),
                         {path, preset_of(*file, offer)}});
    }
    name_uploads(subject, given);
    subject.spec.file = subject.file->paths().front();
    subject.protocol["imatrix"] = "none";
    subject.protocol["model"] =
        options.model.empty() ? outline_of(*subject.file) : subject.file->sha256();
    if (!options.kld_base.empty()) {
        use_kld_base(subject, options.kld_base, warnings);
    } else if (options.model.empty()) {
        subject.reference = Reference::none;
        subject.protocol["reference"] = "no";
    } else {
        const bool floats = std::ranges::all_of(subject.file->tensors(), &TensorInfo::is_float);
        if (options.reference == "independent" && !floats) {
            throw Error("{} is quantized, and the independent pass needs F32, F16 or BF16",
                        options.model.string());
        }
        subject.reference =
            options.reference == "independent" ? Reference::independent : Reference::build;
    }
    // Last, as it takes long: a bad file is refused first.
    for (auto& [name, upload] : subject.uploads) {
        upload.sha256 = Gguf(upload.path).sha256();
    }
}

}  // namespace quantgate
