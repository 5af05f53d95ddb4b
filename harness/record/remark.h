#pragma once

#include <map>
#include <string>

namespace quantgate {

/// What is known of an event that its runs do not tell.
struct Remark {
    std::string commit;       ///< The first bad one.
    std::string found;        ///< What the bisection came to, in words. Empty before there is one.
    std::string accepted_in;  ///< The newest run at that time.
    std::string reason;
    std::string run_sha256;  ///< Of that run. Another one under its name is not accepted.
};

/// By the event's id.
using Remarks = std::map<std::string, Remark>;

}  // namespace quantgate
