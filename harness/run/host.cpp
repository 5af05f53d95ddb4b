#include "harness/run/host.h"

#include "base/error.h"
#include "base/interrupt.h"

namespace quantgate {

void Host::serve(const std::function<Handler()>& start,
                 const std::function<std::optional<std::string>()>& next,
                 const std::function<void(const std::string&)>& send) try {
    const Handler handle = start();
    while (const auto request = next()) {
        send(handle(*request, *done_) + kAnswer);
    }
} catch (const std::bad_alloc&) {
    send(std::string(kOutOfMemory) + kError);
} catch (const std::exception& error) {
    send(std::string(error.what()) + kError);
}

void Host::begin(const std::string& request) {
    busy_ = true;
    *done_ = 0;
    send_request(request);
}

std::vector<Host*> Host::ready_among(const std::vector<Host*>& hosts) {
    std::vector<Host*> ready = wait_a_moment(hosts);
    stop_if_interrupted();
    return ready;
}

std::string Host::collect() {
    while (ready_among({this}).empty()) {
    }
    std::string message = take_message();
    const char kind = message.back();
    message.pop_back();
    if (kind == kError) {
        throw Error("{}", message);
    }
    busy_ = false;
    return message;
}

}  // namespace quantgate
