#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <csignal>
#include <utility>

#include "base/error.h"
#include "base/files.h"
#include "harness/run/host.h"
#include "harness/worker/process_posix.h"

namespace quantgate {

struct Host::State {
    void send_message(std::string_view message) const {
        const std::string framed =
            std::string(as_chars(std::array{message.size()})).append(message);
        send(socket, framed.data(), framed.size(), MSG_NOSIGNAL);  // a dead peer shows on receiving
    }

    [[nodiscard]] std::optional<std::string> receive_message() const {
        size_t size = 0;
        if (recv(socket, &size, sizeof size, MSG_WAITALL) != sizeof size) {
            return std::nullopt;
        }
        std::string message(size, 0);
        return size == 0 || recv(socket, message.data(), size, MSG_WAITALL) == std::ssize(message)
                   ? std::optional(message)
                   : std::nullopt;
    }

    Log log;
    int pid = -1;
    int socket = -1;
};

Host::Host(const std::function<Handler()>& start) : state_(std::make_unique<State>()) {
    std::array<int, 2> ends{};
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) != 0) {
        throw Error("cannot start a worker: too many open files");
    }
    for (const int end : ends) {
        fcntl(end, F_SETFD, FD_CLOEXEC);
    }
    const int pid = state_->pid = fork_child(state_->log);
    state_->socket = ends.at(pid == 0 ? 1 : 0);
    close(ends.at(pid == 0 ? 0 : 1));
    if (pid == 0) {
        serve(
            start, [&] { return state_->receive_message(); },
            [&](const std::string& message) { state_->send_message(message); });
        _exit(0);
    }
}

/// An idle host is left to end its worker, so that the worker's CPU time is counted.
Host::~Host() {
    shutdown(state_->socket, SHUT_RDWR);  // its siblings hold copies of the socket
    close(state_->socket);
    if (state_->pid > 0) {
        if (busy_) {
            kill(state_->pid, SIGKILL);
        }
        wait_for(state_->pid);
    }
}

std::vector<Host*> Host::wait_a_moment(const std::vector<Host*>& hosts) {
    std::vector<pollfd> sockets;
    sockets.reserve(hosts.size());
    for (const Host* host : hosts) {
        sockets.push_back({host->state_->socket, POLLIN, 0});
    }
    poll(sockets.data(), sockets.size(), 250);
    std::vector<Host*> ready;
    for (size_t i = 0; i < hosts.size(); ++i) {
        ready.insert(ready.end(), sockets[i].revents != 0 ? 1 : 0, hosts[i]);
    }
    return ready;
}

void Host::send_request(const std::string& request) {
    state_->send_message(request);
}

std::string Host::take_message() {
    if (std::optional<std::string> message = state_->receive_message()) {
        return std::move(*message);
    }
    kill(state_->pid, SIGKILL);
    const protocol::Ending ending = wait_for(std::exchange(state_->pid, -1));
    throw Error("a process of quantgate's own ended with {}{}{}", describe(ending),
                ending.signal == SIGKILL ? ", perhaps for lack of memory" : "",
                state_->log.last_words());
}

}  // namespace quantgate
