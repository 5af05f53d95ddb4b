#include "harness/record/secrets.h"

#include <algorithm>

#include <fmt/ranges.h>

#include "base/sha256.h"
#include "base/text.h"

namespace quantgate {

bool is_plain_value(std::string_view value) {
    return value.size() <= 5 && std::ranges::all_of(value, [](unsigned char c) {
               return std::isalnum(c) != 0 || c == ',' || c == '_';
           });
}

std::string shared_variables(const std::string& words) {
    constexpr std::string_view kDigest = "sha256:";
    std::vector<std::string> shared;
    for (const std::string& word : shell_words(words)) {
        const std::string value = word.substr(word.find('=') + 1);
        const bool hidden = value.starts_with(kDigest) && is_hex(value.substr(kDigest.size()), 12);
        shared.push_back(word.substr(0, word.find('=') + 1) +
                         (hidden || is_plain_value(value)
                              ? shell_word(value)
                              : fmt::format("{}{:.12}", kDigest, sha256(word))));
    }
    return fmt::to_string(fmt::join(shared, " "));
}

}  // namespace quantgate
