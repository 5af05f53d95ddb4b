#include "harness/config/mix.h"

#include <algorithm>
#include <regex>

#include "base/error.h"
#include "base/text.h"

namespace quantgate {

std::string Mix::description() const {
    std::string text = lower(preset) + (pure ? " pure" : "") +
                       (output.empty() ? "" : " output " + lower(output)) +
                       (embedding.empty() ? "" : " embedding " + lower(embedding));
    for (const auto& [pattern, type] : tensors) {
        text += fmt::format(" {}={}", pattern, lower(type));
    }
    return text;
}

std::vector<std::string> Mix::unmatched(const Gguf& model) const {
    std::vector<std::string> found;
    for (const auto& [pattern, type] : tensors) {
        try {
            const std::regex expression(pattern);
            if (std::ranges::none_of(model.tensors(), [&](const TensorInfo& tensor) {
                    return std::regex_search(tensor.name, expression);
                })) {
                found.push_back(pattern);
            }
        } catch (const std::regex_error&) {
            throw Error("the pattern '{}' of {} is not a regular expression", pattern,
                        name.empty() ? "--tensor-type" : "the mix " + name);
        }
    }
    return found;
}

}  // namespace quantgate
