#include "harness/checks/models/recipe.h"

#include <algorithm>
#include <regex>

#include "base/error.h"
#include "base/fault.h"
#include "base/folders.h"
#include "base/text.h"
#include "model/kinship.h"

namespace quantgate {
namespace {

/// The types that would obey the recipe. Builds differ in which of two matching patterns wins.
std::vector<std::string> types_named(const Mix& recipe, const std::vector<std::regex>& patterns,
                                     const std::string& tensor) {
    if (tensor == "token_embd.weight" && !recipe.embedding.empty()) {
        return {recipe.embedding};
    }
    if (tensor == "output.weight" && !recipe.output.empty()) {
        return {recipe.output};
    }
    std::vector<std::string> types;
    for (size_t i = 0; i < patterns.size(); ++i) {
        if (std::regex_search(tensor, patterns[i])) {
            types.push_back(recipe.tensors[i].second);
        }
    }
    if (!types.empty() && tensor == "per_layer_token_embd.weight" && !recipe.embedding.empty()) {
        types.push_back(recipe.embedding);
    }
    return types;
}

}  // namespace

protocol::QuantizeModel request_for(const Mix& recipe, const Capabilities& build) {
    const auto id_of = [&](const std::string& type) {
        return type.empty() ? -1 : build.type(type).id;
    };
    protocol::QuantizeModel request{.preset = build.presets.at(build.preset(recipe.preset)),
                                    .pure = recipe.pure,
                                    .output_type = id_of(recipe.output),
                                    .embedding_type = id_of(recipe.embedding)};
    for (const auto& [pattern, type] : recipe.tensors) {
        request.overrides.emplace_back(pattern, id_of(type));
    }
    return request;
}

void check_tensors(const Gguf& file, const Capabilities& build) {
    for (const TensorInfo& tensor : file.tensors()) {
        const auto type = std::ranges::find(build.types, static_cast<int>(tensor.type), &Type::id);
        if (type == build.types.end() && !tensor.is_integer()) {
            throw Error("{} has a tensor of type {}, which the build does not know: {}",
                        file.paths().front().string(), tensor.type, tensor.name);
        }
        std::ignore = file.data(tensor, build.type(tensor).size_of(tensor.elements));
    }
}

void require_sound(const fs::path& path, const Gguf* source, const Capabilities& build) try {
    const Gguf file(path);
    check_tensors(file, build);
    if (const std::string why = source != nullptr ? unlike(*source, file) : ""; !why.empty()) {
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

void require_obeyed(const Mix& recipe, const Gguf& source, const std::vector<TensorInfo>& tensors,
                    const Capabilities& build) {
    std::vector<std::regex> patterns;
    for (const auto& [pattern, type] : recipe.tensors) {
        patterns.emplace_back(pattern);
    }
    for (const TensorInfo& tensor : tensors) {
        const std::vector<std::string> types = types_named(recipe, patterns, tensor.name);
        const auto excuses = [&](const std::string& name) {
            const Type& type = build.type(name);
            return type.id == static_cast<int>(tensor.type) || tensor.shape[0] % type.block != 0;
        };
        // A pattern may also match norms and routers, which are never quantized.
        if (!types.empty() && tensor.type != source.find(tensor.name)->type &&
            std::ranges::none_of(types, excuses)) {
            throw BuildFailure(
                {"override ignored",
                 fmt::format("{} is {}, and {} was asked for", tensor.name,
                             build.type(static_cast<int>(tensor.type)).name, types.front())});
        }
    }
}

TypeMix mix_of(const std::vector<TensorInfo>& tensors, const Capabilities& build) {
    TypeMix mix;
    for (const TensorInfo& tensor : tensors) {
        if (tensor.shape[1] > 1 || tensor.type != kF32) {
            mix[replace_all(tensor.role(), ".weight", "")][build.type(tensor).name].insert(
                std::max(0, tensor.layer()));
        }
    }
    return mix;
}

}  // namespace quantgate
