#pragma once

#include <string>

namespace quantgate {

struct ToolCall {
    std::string name;    ///< Empty if the text calls no tool.
    bool valid = false;  ///< Its JSON parses, or its tags are closed.
};

/// The first in a model's answer, in the forms that the common chat templates have.
ToolCall tool_call_in(const std::string& answer);

}  // namespace quantgate
