#include <condition_variable>
#include <mutex>
#include <thread>
#include <utility>

#include "harness/run/host.h"

namespace quantgate {
namespace {

/// Of every host's messages, so that one wait serves them all.
std::mutex messages;
std::condition_variable changed;

}  // namespace

struct Host::State {
    std::optional<std::string> await_request() {
        std::unique_lock lock(messages);
        changed.wait(lock, [&] { return request || ending; });
        return std::exchange(request, std::nullopt);
    }

    static void post(std::optional<std::string>& slot, const std::string& message) {
        const std::lock_guard lock(messages);
        slot = message;
        changed.notify_all();
    }

    std::optional<std::string> request;
    std::optional<std::string> answer;
    std::atomic<bool> ending = false;
    std::thread thread;
};

Host::Host(const std::function<Handler()>& start) : state_(std::make_unique<State>()) {
    state_->thread = std::thread([this, start] {
        abandoned = &state_->ending;
        serve(
            start, [&] { return state_->await_request(); },
            [&](const std::string& message) { State::post(state_->answer, message); });
    });
}

/// A busy host ends at its next call of the worker.
Host::~Host() {
    {
        const std::lock_guard lock(messages);
        state_->ending = true;
    }
    changed.notify_all();
    state_->thread.join();
}

std::vector<Host*> Host::wait_a_moment(const std::vector<Host*>& hosts) {
    std::vector<Host*> ready;
    std::unique_lock lock(messages);
    changed.wait_for(lock, std::chrono::milliseconds(250), [&] {
        for (Host* host : hosts) {
            ready.insert(ready.end(), host->state_->answer ? 1 : 0, host);
        }
        return !ready.empty();
    });
    return ready;
}

void Host::send_request(const std::string& request) {
    State::post(state_->request, request);
}

std::string Host::take_message() {
    const std::lock_guard lock(messages);
    return std::exchange(state_->answer, std::nullopt).value_or(std::string(1, kError));
}

}  // namespace quantgate
