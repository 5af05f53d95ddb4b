#include "harness/checks/files/mix_text.h"

#include <set>

#include <fmt/format.h>

#include "base/text.h"

namespace quantgate {
namespace {

std::string ranges_of(const std::set<int>& numbers) {
    std::string text;
    for (const int number : numbers) {
        if (!numbers.contains(number - 1)) {
            text += fmt::format(" {}", number);
        } else if (!numbers.contains(number + 1)) {
            text += fmt::format("-{}", number);
        }
    }
    return text;
}

}  // namespace

std::vector<std::string> mix_clauses(const Gguf& file, const Capabilities& build) {
    std::map<std::string, std::map<std::string, std::set<int>>> layers;  // by tensor and type
    for (const TensorInfo& tensor : file.tensors()) {
        std::string name = replace_all(tensor.name, ".weight", "");
        int layer = 0;
        if (name.starts_with("blk.")) {
            layer = static_cast<int>(std::strtol(&name[4], nullptr, 10));
            name.erase(0, name.find('.', 4) + 1);
        }
        if (tensor.shape[1] > 1 || tensor.type != kF32) {
            layers[name][build.type(static_cast<int>(tensor.type)).name].insert(layer);
        }
    }
    std::vector<std::string> clauses;
    for (const auto& [name, types] : layers) {
        for (const auto& [type, numbers] : types) {
            clauses.push_back(fmt::format("{} {}{}", name, type,
                                          types.size() > 1 ? " in" + ranges_of(numbers) : ""));
        }
    }
    return clauses;
}

}  // namespace quantgate
