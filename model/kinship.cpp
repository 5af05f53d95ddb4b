#include "model/kinship.h"

#include <set>

#include <fmt/ranges.h>

#include "base/text.h"
#include "model/sizes.h"

namespace quantgate {
namespace {

std::string unlike_in_what_both_have(const Gguf& model, const Gguf& other) {
    if (const char* key = "general.architecture"; model.text(key) != other.text(key)) {
        return fmt::format("its architecture is {}, not {}", other.text(key), model.text(key));
    }
    if (const char* key = "tokenizer.ggml.tokens";
        model.array_bytes(key) != other.array_bytes(key)) {
        return model.number(key) == other.number(key)
                   ? "its vocabulary has other tokens"
                   : fmt::format("its vocabulary has {} tokens, not {}",
                                 other.number(key).value_or(0), model.number(key).value_or(0));
    }
    for (const TensorInfo& tensor : model.tensors()) {
        const TensorInfo* twin = other.find(tensor.name);
        if (twin != nullptr && twin->shape != tensor.shape) {
            return fmt::format("the shape of {} is {}, not {}", tensor.name,
                               fmt::join(twin->shape, "x"), fmt::join(tensor.shape, "x"));
        }
    }
    return "";
}

/// Why a converter may leave the tensor out, or nothing if the model needs its weights.
std::string dispensable_as(const Gguf& file, const TensorInfo& tensor) {
    return is_for_prediction(file, tensor)                                      ? "the MTP layers"
           : tensor.name.ends_with(".scale") || tensor.name.ends_with("_scale") ? "scales"
           : tensor.is_integer() ? "tables of integers"
                                 : "";
}

/// The tensors that only one of two files has.
struct Surplus {
    std::map<std::string, std::vector<std::string>> dispensable;
    std::set<std::string> roles;                            ///< Of the others.
    std::map<int, std::pair<int64_t, std::string>> layers;  ///< Their weights, and one's name.

    Surplus(const Gguf& file, const Gguf& other) {
        for (const TensorInfo& tensor : file.tensors()) {
            // A converter may store a tied output matrix, or leave it out.
            if (other.find(tensor.name) != nullptr || tensor.name == "output.weight") {
                continue;
            }
            if (const std::string kind = dispensable_as(file, tensor); !kind.empty()) {
                dispensable[kind].push_back(tensor.name);
            } else {
                roles.insert(replace_all(tensor.role(), ".weight", ""));
                layers[tensor.layer()] = {layers[tensor.layer()].first + tensor.elements,
                                          tensor.name};
            }
        }
    }
};

}  // namespace

Kinship kinship(const Gguf& model, const Gguf& other) {
    if (std::string why = unlike_in_what_both_have(model, other); !why.empty()) {
        return {why};
    }
    const Surplus lacked(model, other);
    const Surplus added(other, model);
    Kinship found;
    for (const auto& [own, theirs] : {std::pair{&lacked, &added}, {&added, &lacked}}) {
        // Fusing tensors, or splitting one, keeps the number of a layer's weights.
        for (const auto& [layer, weights] : own->layers) {
            if (!theirs->layers.contains(layer) ||
                theirs->layers.at(layer).first != weights.first) {
                return {"its shape differs: only one of them has the tensor " + weights.second};
            }
        }
        for (const auto& [kind, names] : own->dispensable) {
            found.differences.push_back(fmt::format(
                "it {} {} ({})", own == &added ? "adds" : "lacks", kind, first_few(names, 1)));
        }
    }
    if (!added.roles.empty()) {
        found.differences.push_back(fmt::format("it has {} in place of {}",
                                                fmt::join(added.roles, ", "),
                                                fmt::join(lacked.roles, ", ")));
    }
    return found;
}

std::string unlike(const Gguf& model, const Gguf& other) {
    const Kinship found = kinship(model, other);
    return found.differences.empty() ? found.unlike : found.differences.front();
}

std::vector<Rows> origin_of(const TensorInfo& tensor, const Gguf& file, const Gguf& model) {
    const TensorInfo* twin = model.find(tensor.name);
    twin =
        twin == nullptr && tensor.name == "output.weight" ? model.find("token_embd.weight") : twin;
    if (twin != nullptr) {
        return std::vector<Rows>(twin->shape == tensor.shape ? 1 : 0, {twin, 0, twin->shape[1]});
    }
    const auto in = [&](const Gguf& owner, const std::string& role) {
        const TensorInfo* found = owner.find(fmt::format("blk.{}.{}.weight", tensor.layer(), role));
        return found != nullptr && found->shape[0] == tensor.shape[0] &&
                       found->shape[2] == tensor.shape[2]
                   ? found
                   : nullptr;
    };
    for (const auto& [fused, parts] : {std::pair{"attn_qkv", "attn_q attn_k attn_v"},
                                       {"ffn_gate_up_exps", "ffn_gate_exps ffn_up_exps"}}) {
        const bool is_fused = in(file, fused) == &tensor;
        std::vector<Rows> stack;
        int64_t rows = 0;
        for (const std::string& role : split(parts, ' ')) {
            const TensorInfo* part = in(is_fused ? model : file, role);
            if (part == nullptr) {
                break;
            }
            if (const TensorInfo* whole = in(model, fused);
                part == &tensor && whole != nullptr && rows + part->shape[1] <= whole->shape[1]) {
                return {{whole, rows, part->shape[1]}};
            }
            stack.push_back({part, 0, part->shape[1]});
            rows += part->shape[1];
        }
        if (is_fused && rows == tensor.shape[1]) {
            return stack;
        }
    }
    return {};
}

float scale_of(const Gguf& file, const TensorInfo& tensor, int64_t expert) {
    const TensorInfo* scales = file.find(tensor.name.substr(0, tensor.name.rfind('.')) + ".scale");
    float scale = 1;
    if (scales != nullptr && scales->is_float() && tensor.name.ends_with(".weight") &&
        (scales->elements == 1 || scales->elements == tensor.shape[2])) {
        file.read_floats(*scales, expert % scales->elements, {&scale, 1});
    }
    return scale;
}

}  // namespace quantgate
