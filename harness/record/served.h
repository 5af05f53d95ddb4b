#pragma once

// The names of a server's cases and faults.

#include "harness/record/result.h"

namespace quantgate {

/// The name and the type of its cases, whatever it serves.
inline const std::string kServer = "server";

/// The protocol's "scoring" where KLD is only inferred, and so cannot be ranked with exact figures.
inline const std::string kByChoices = "greedy tokens";

/// Each check is a part of that case's id, and "server's CHECK" is the cause of its fault. These
/// say what the server then does.
inline const Fields kServerChecks = {
    {"tokenizer", "has another tokenizer"},
    {"chat-template", "has another chat template"},
    {"context", "cuts its context in silence"},
    {"sampler", "has a sampler that was not switched off"},
    {"chinese", "cannot answer a Chinese prompt"},
    {"preset", "has weights or a cache that lose more than its preset should"}};

inline std::string cause_of_check(const std::string& check) {
    return "server's " + check;
}

/// Empty if it is no such cause.
inline std::string check_of_cause(const std::string& cause) {
    const std::string check = cause.substr(cause.find(' ') + 1);
    return cause == cause_of_check(check) && kServerChecks.contains(check) ? check : "";
}

}  // namespace quantgate
