#include "harness/run/pool.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <list>
#include <set>
#include <utility>

#include "base/error.h"
#include "base/files.h"
#include "harness/run/progress.h"

namespace quantgate {
namespace {

volatile std::sig_atomic_t received_signal = 0;

/// The last byte of an answer says what came before it.
constexpr char kAnswer = 'a';
constexpr char kError = 'e';

void send_message(int socket, std::string_view message) {
    const std::string framed = std::string(as_chars(std::array{message.size()})).append(message);
    send(socket, framed.data(), framed.size(), MSG_NOSIGNAL);  // a dead peer shows on receiving
}

std::optional<std::string> receive_message(int socket) {
    size_t size = 0;
    if (recv(socket, &size, sizeof size, MSG_WAITALL) != sizeof size) {
        return std::nullopt;
    }
    std::string message(size, 0);
    return size == 0 || recv(socket, message.data(), size, MSG_WAITALL) == std::ssize(message)
               ? std::optional(message)
               : std::nullopt;
}

/// Waits a moment for one of the sockets.
void wait_a_moment(std::span<pollfd> sockets) {
    poll(sockets.data(), sockets.size(), 250);
    if (received_signal != 0) {
        throw Error("interrupted");
    }
}

class Pool {
  public:
    explicit Pool(const PoolWork& work) : work_(work), items_(work.items) {
        for (size_t i = 0; i < items_.size(); ++i) {
            waiting_.push_back(i);
            total_cost_ += items_[i].cost;
        }
        waiting_.sort([&](size_t a, size_t b) { return items_[a].cost > items_[b].cost; });
    }

    void run(size_t hosts, const std::string& title) {
        Progress progress(title, items_.size());
        while (slots_.size() < std::min(hosts, items_.size())) {
            slots_.emplace_back(work_.start_host);
        }
        while (finished_ < items_.size()) {
            std::vector<pollfd> sockets;
            for (Slot& slot : slots_) {
                if (!slot.item && !waiting_.empty()) {
                    assign(slot);
                }
                sockets.push_back({slot.item ? slot.host.socket() : -1, POLLIN, 0});
            }
            report(progress);
            wait_a_moment(sockets);
            auto socket = sockets.begin();
            for (Slot& slot : slots_) {
                if (socket++->revents != 0 && slot.item) {
                    collect(slot, *slot.item);
                }
            }
        }
    }

  private:
    struct Slot {
        explicit Slot(const std::function<Handler()>& start) : host(start) {}

        Host host;
        std::optional<size_t> item;
        std::set<int> has;
    };

    /// The costliest item, passing over those whose needs only another host has while others wait.
    void assign(Slot& slot) {
        const auto elsewhere = [&](int need) {
            return !slot.has.contains(need) &&
                   std::ranges::any_of(slots_, [&](const Slot& s) { return s.has.contains(need); });
        };
        auto chosen = std::ranges::find_if(
            waiting_, [&](size_t i) { return std::ranges::none_of(items_[i].needs, elsewhere); });
        chosen = chosen == waiting_.end() ? waiting_.begin() : chosen;
        slot.item = *chosen;
        slot.has.insert(items_[*chosen].needs.begin(), items_[*chosen].needs.end());
        slot.host.begin(work_.request(*chosen));
        waiting_.erase(chosen);
    }

    void collect(Slot& slot, size_t item) {
        slot.item.reset();
        work_.finish(item, slot.host.collect());
        ++finished_;
        finished_cost_ += items_[item].cost;
    }

    void report(Progress& progress) const {
        double cost = finished_cost_;
        std::string current;
        for (const Slot& slot : slots_) {
            if (slot.item) {
                cost += slot.host.done() * items_[*slot.item].cost;
                current = items_[*slot.item].name;
            }
        }
        progress.update(finished_, cost / total_cost_, current);
    }

    const PoolWork& work_;
    const std::vector<PoolItem>& items_;
    std::list<size_t> waiting_;
    std::list<Slot> slots_;
    size_t finished_ = 0;
    double finished_cost_ = 0;
    double total_cost_ = 0;
};

}  // namespace

Host::Host(const std::function<Handler()>& start) {
    std::array<int, 2> ends{};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
        throw Error("cannot start a worker: too many open files");
    }
    pid_ = fork_child(log_);
    socket_ = ends.at(pid_ == 0 ? 1 : 0);
    close(ends.at(pid_ == 0 ? 0 : 1));
    if (pid_ == 0) {
        serve(start);
    }
}

/// An idle host is left to end its worker, so that the worker's CPU time is counted.
Host::~Host() {
    shutdown(socket_, SHUT_RDWR);  // its siblings hold copies of the socket
    close(socket_);
    if (pid_ > 0) {
        if (busy_) {
            kill(pid_, SIGKILL);
        }
        wait_for(pid_);
    }
}

void Host::serve(const std::function<Handler()>& start) {
    try {
        const Handler handle = start();
        while (const auto request = receive_message(socket_)) {
            send_message(socket_, handle(*request, *done_) + kAnswer);
        }
    } catch (const std::exception& error) {
        send_message(socket_, std::string(error.what()) + kError);
    }
    _exit(0);
}

void Host::begin(const std::string& request) {
    busy_ = true;
    *done_ = 0;
    send_message(socket_, request);
}

std::string Host::collect() {
    for (pollfd ready{socket_, POLLIN, 0}; ready.revents == 0;) {
        wait_a_moment({&ready, 1});
    }
    std::optional<std::string> message = receive_message(socket_);
    if (!message) {
        kill(pid_, SIGKILL);
        throw Error("a process of quantgate's own ended with {}{}",
                    describe(wait_for(std::exchange(pid_, -1))), log_.last_words());
    }
    const char kind = message->back();
    message->pop_back();
    if (kind == kError) {
        throw Error("{}", *message);
    }
    busy_ = false;
    return std::move(*message);
}

void run_pool(const PoolWork& work, size_t hosts, const std::string& title) {
    Pool(work).run(hosts, title);
}

void catch_interrupts() {
    for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
        if (std::signal(number, [](int received) {
                received_signal = received;
                std::signal(received, SIG_DFL);  // a second one ends the program at once
            }) == SIG_IGN) {
            std::signal(number, SIG_IGN);  // as under nohup
        }
    }
    std::signal(SIGXFSZ, SIG_IGN);  // a write past a size limit then fails as on a full disk
    std::signal(SIGCHLD, SIG_DFL);  // an inherited "ignore" would hide how workers end
}

int interrupt_signal() {
    return received_signal;
}

}  // namespace quantgate
