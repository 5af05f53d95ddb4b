#include "harness/run/capabilities.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace quantgate {

std::vector<Type> Capabilities::relatives(const std::string& name) const {
    const auto stem = [](const std::string& text) { return lower(text.substr(0, text.find('_'))); };
    std::vector<Type> found;
    std::ranges::copy_if(types, std::back_inserter(found),
                         [&](const Type& t) { return stem(t.name) == stem(name); });
    return found;
}

std::vector<Type> Capabilities::grids_for(const std::string& preset) const {
    // These presets give some attention tensors a type of another family.
    const char* borrowed = preset == "IQ3_XXS"         ? "iq2_s"
                           : preset.starts_with("IQ1") ? "iq2_xxs"
                                                       : "";
    std::vector<Type> found = relatives(preset);
    std::ranges::copy_if(types, std::back_inserter(found),
                         [&](const Type& t) { return t.name == borrowed; });
    return found;
}

std::vector<std::string> Capabilities::names() const {
    std::vector<std::string> all;
    std::ranges::transform(presets, std::back_inserter(all),
                           [](const auto& entry) { return entry.first; });
    std::ranges::transform(types, std::back_inserter(all), &Type::name);
    return all;
}

const Type& Capabilities::type(int id) const {
    const auto found = std::ranges::find(types, id, &Type::id);
    if (found == types.end()) {
        throw Error("the build cannot decode tensors of type {}", id);
    }
    return *found;
}

Type Capabilities::type(const TensorInfo& tensor) const {
    if (const auto id = static_cast<int>(tensor.type); tensor.is_integer()) {
        const int bytes = 1 << (id - kI32 + 2);
        return {id, fmt::format("i{}", 8 * bytes), 1, bytes};
    }
    return type(static_cast<int>(tensor.type)).in_rows_of(tensor.shape[0]);
}

const Type& Capabilities::type(const std::string& name) const {
    std::vector<std::string> known;
    for (const Type& candidate : types) {
        if (lower(known.emplace_back(candidate.name)) == lower(name)) {
            return candidate;
        }
    }
    throw Error("the build has no type '{}'{}", name, suggestion(name, known));
}

std::string Capabilities::preset(const std::string& name) const {
    std::vector<std::string> known;
    for (const auto& [candidate, id] : presets) {
        if (lower(known.emplace_back(candidate)) == lower(name)) {
            return candidate;
        }
    }
    throw Error("the build has no preset '{}'{}", name, suggestion(name, known));
}

}  // namespace quantgate
