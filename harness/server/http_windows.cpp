#include "harness/server/http.h"

namespace quantgate {

HttpReply exchange_with(const HttpRequest& /*request*/, const std::atomic<bool>& /*stop*/) {
    throw Error("quantgate.exe is built without libcurl; run --server from WSL or another machine");
}

}  // namespace quantgate
