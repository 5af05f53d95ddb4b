#pragma once

#include <nlohmann/json.hpp>

namespace quantgate {

/// A discarded value if it is no JSON, or nests too deeply.
inline nlohmann::json parse_reply(const std::string& body) {
    constexpr int kDeepest = 64;
    bool too_deep = false;
    nlohmann::json value = nlohmann::json::parse(
        body,
        [&](int depth, auto /*event*/, auto& /*value*/) {
            too_deep |= depth > kDeepest;
            return !too_deep;
        },
        /*allow_exceptions=*/false);
    return too_deep ? nlohmann::json(nlohmann::json::value_t::discarded) : value;
}

/// What lies at a path such as "/usage/prompt_tokens", or null.
inline const nlohmann::json& member(const nlohmann::json& value, const char* path) {
    static const nlohmann::json none;
    const nlohmann::json::json_pointer pointer(path);
    return value.contains(pointer) ? value.at(pointer) : none;
}

inline std::string text_at(const nlohmann::json& value, const char* path) {
    return member(value, path).is_string() ? member(value, path).get<std::string>() : "";
}

/// Negative if there is none.
inline int count_at(const nlohmann::json& value, const char* path) {
    const nlohmann::json& count = member(value, path);
    return count.is_number_integer() && count >= 0 && count < 1 << 30 ? count.get<int>() : -1;
}

}  // namespace quantgate
