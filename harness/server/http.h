#pragma once

#include <atomic>
#include <string>

#include "base/error.h"

namespace quantgate {

/// The server stalled, died, or answered what its protocol does not allow.
struct ServerTrouble : Error {
    using Error::Error;

    /// The message without the server's own words, which may repeat the user's text.
    [[nodiscard]] std::string_view unquoted() const {
        const std::string_view all = what();
        return all.substr(0, all.size() - quoted);
    }

    size_t quoted = 0;
};

/// The message ends with the server's words.
template <typename Trouble = ServerTrouble>
Trouble quoting(const std::string& message, const std::string& words) {
    const std::string end = words.empty() ? "" : ": " + words;
    Trouble trouble("{}{}", message, end);
    trouble.quoted = end.size();
    return trouble;
}

struct HttpRequest {
    std::string url;
    std::string json;  ///< Empty for a GET.
    std::string key;
    double seconds = 0;
};

struct HttpReply {
    long status = 0;  ///< 0 if none came.
    std::string body;
    std::string trouble;  ///< Why none came. It names no host.
    bool stalled = false;
    double retry_after = 0;  ///< Seconds.
};

/// Talks to that URL alone: through no proxy, and following no redirect. An interrupt or `stop`
/// cuts it short.
HttpReply exchange_with(const HttpRequest& request, const std::atomic<bool>& stop);

}  // namespace quantgate
