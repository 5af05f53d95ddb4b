#include "model/metadata.h"

#include <algorithm>
#include <cmath>
#include <set>

#include <fmt/format.h>

#include "base/text.h"

namespace quantgate {
namespace {

bool has_any(const std::string& key, const char* words) {
    return std::ranges::any_of(split(words, ' '),
                               [&](const std::string& word) { return contains(key, word); });
}

std::vector<double> values_of(const Gguf& file, const std::string& key) {
    return file.is_array(key) || !file.number(key) ? file.numbers(key)
                                                   : std::vector{file.number(key).value_or(0)};
}

/// Converters write one number or one for each layer, and may leave the MTP layers out.
bool same_hyperparameter(const std::vector<double>& one, const std::vector<double>& other) {
    const size_t count = one.size() == 1 || other.size() == 1 ? std::max(one.size(), other.size())
                                                              : std::min(one.size(), other.size());
    for (size_t i = 0; i < count && !one.empty() && !other.empty(); ++i) {
        const double value = one[i % one.size()];
        if (!(std::abs(value - other[i % other.size()]) <= 1e-6 * std::abs(value))) {
            return false;
        }
    }
    return one.empty() == other.empty();
}

std::string value_text(const Gguf& file, const std::string& key) {
    constexpr size_t kLongest = 40;
    const std::string text = file.text(key);
    return file.is_array(key)       ? fmt::format("a list of {}", file.number(key).value_or(0))
           : file.number(key)       ? fmt::format("{:.7g}", file.number(key).value_or(0))
           : text.size() > kLongest ? fmt::format("a text of {} bytes", text.size())
           : text.empty()           ? "absent"
                                    : fmt::format("{:?}", text);
}

}  // namespace

std::vector<MetadataDifference> metadata_differences(const Gguf& reference, const Gguf& file) {
    std::set<std::string> keys;
    for (const Gguf* side : {&reference, &file}) {
        std::ranges::copy(side->keys(), std::inserter(keys, keys.end()));
    }
    const std::string prefix = reference.text("general.architecture") + ".";
    std::vector<MetadataDifference> found;
    for (const std::string& key : keys) {
        const bool of_model = key.starts_with(prefix);
        if (key.starts_with("quantize.") || key.starts_with("split.") ||
            has_any(key, "general.file_type general.quantization_version general.alignment") ||
            (reference.text(key) == file.text(key) &&
             (of_model ? same_hyperparameter(values_of(reference, key), values_of(file, key))
                       : reference.number(key) == file.number(key) &&
                             reference.array_bytes(key) == file.array_bytes(key)))) {
            continue;
        }
        const std::string own = value_text(file, key);
        const std::string expected = value_text(reference, key);
        // The layers have been compared, and only those for prediction may differ.
        found.push_back({key,
                         own == expected ? fmt::format("{} has other content", key)
                                         : fmt::format("{} is {}, not {}", key, own, expected),
                         of_model && !has_any(key, ".block_count .nextn_predict_layers")});
    }
    return found;
}

std::string retyped_tokens(const Gguf& reference, const Gguf& file) {
    const std::vector<double> expected = reference.numbers("tokenizer.ggml.token_type");
    const std::vector<double> own = file.numbers("tokenizer.ggml.token_type");
    const std::vector<std::string> tokens = reference.texts("tokenizer.ggml.tokens");
    std::string text;
    for (size_t i = 0; i < std::min({expected.size(), own.size(), tokens.size()}); ++i) {
        text += own[i] != expected[i] ? tokens[i] + "\n" : "";
    }
    return text;
}

}  // namespace quantgate
