#pragma once

// The value of a variable may be a token, and a runner's arguments may name a host.

#include <string>

namespace quantgate {

/// Whether it is as short and plain as a switch's, such as "1" or "bf16".
bool is_plain_value(std::string_view value);

/// NAME=VALUE words as a protocol has them: any other value gives way to its digest.
std::string shared_variables(const std::string& words);

}  // namespace quantgate
