#include "model/tool_call.h"

#include <regex>

#include <nlohmann/json.hpp>

#include "base/text.h"

namespace quantgate {

ToolCall tool_call_in(const std::string& answer) {
    static const std::regex name(
        R"re((?:"name"\s*:\s*"|<function=|to=functions\.|\[TOOL_CALLS\])([\w.-]{1,100}))re");
    // Reasoning may speak of calls.
    const size_t thought = answer.rfind("</think>");
    const std::string text = answer.substr(thought == std::string::npos ? 0 : thought, 1 << 14);
    std::smatch match;
    if (!std::regex_search(text, match, name)) {
        return {};
    }
    if (match.str().starts_with("<function=")) {
        return {match.str(1), contains(match.suffix().str(), "</function>")};
    }
    const size_t open =
        match.str().starts_with('"') ? text.find('{') : text.find('{', match.position());
    bool valid = false;
    for (size_t close = open; !valid && (close = text.find('}', close)) != std::string::npos;
         ++close) {
        valid = nlohmann::json::accept(text.substr(open, close + 1 - open));
    }
    return {match.str(1), valid};
}

}  // namespace quantgate
