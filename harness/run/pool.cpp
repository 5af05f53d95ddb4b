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

class Scheduler {
  public:
    explicit Scheduler(const PoolWork& work) : work_(work), items_(work.items) {
        std::map<std::string, double> set_ups;
        for (size_t i = 0; i < items_.size(); ++i) {
            waiting_[items_[i].need].push_back(i);
            waiting_cost_[items_[i].need] += items_[i].cost;
            set_ups[items_[i].need] = items_[i].need_cost;
            estimate_.add(items_[i].kind, items_[i].cost);
        }
        for (auto& [need, queue] : waiting_) {
            queue.sort([&](size_t a, size_t b) { return items_[a].cost > items_[b].cost; });
            estimate_.add(kSetUp, set_ups[need]);
        }
    }

    void run(size_t hosts, const std::string& title) {
        Progress progress(title, items_.size());
        while (slots_.size() < std::min(hosts, items_.size())) {
            slots_.emplace_back(work_.start_host);
        }
        while (finished_ < items_.size()) {
            std::vector<pollfd> sockets;
            for (Slot& slot : slots_) {
                if (!slot.item) {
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
    using Clock = std::chrono::steady_clock;

    /// The kind of the items that begin with a set-up, which takes most of their time.
    static constexpr int kSetUp = -1;

    struct Slot {
        explicit Slot(const std::function<Handler()>& start) : host(start) {}

        [[nodiscard]] double seconds() const {
            return std::chrono::duration<double>(Clock::now() - started).count();
        }

        Host host;
        std::set<std::string> has = {""};
        std::optional<size_t> item;
        int kind = 0;
        double cost = 0;
        Clock::time_point started;
    };

    [[nodiscard]] bool is_set_up(const std::string& need) const {
        return std::ranges::any_of(slots_,
                                   [&](const Slot& slot) { return slot.has.contains(need); });
    }

    /// Greater goes first, and 0 not at all. What only this host can do cheaply comes before what
    /// any can, which is left to even out the end.
    [[nodiscard]] std::pair<int, double> urgency(const Slot& slot, const PoolItem& item) const {
        const double waiting = waiting_cost_.at(item.need);
        if (item.need.empty()) {
            return {2, item.cost};
        }
        if (slot.has.contains(item.need) || !is_set_up(item.need)) {
            return {slot.has.contains(item.need) ? 4 : 3, item.need_cost + waiting};
        }
        return {waiting > item.need_cost + item.cost ? 1 : 0, waiting};
    }

    void assign(Slot& slot) {
        const auto rank = [&](const auto& queue) {
            return urgency(slot, items_[queue.second.front()]);
        };
        const auto queue = std::ranges::max_element(waiting_, {}, rank);
        if (queue == waiting_.end() || rank(*queue).first == 0) {
            return;
        }
        const size_t chosen = queue->second.front();
        const PoolItem& item = items_[chosen];
        queue->second.pop_front();
        if (queue->second.empty()) {
            waiting_.erase(queue);
        }
        waiting_cost_[item.need] -= item.cost;
        slot.item = chosen;
        slot.kind = item.kind;
        slot.cost = item.cost;
        if (!slot.has.contains(item.need)) {
            estimate_.add(item.kind, -item.cost);
            estimate_.add(kSetUp, item.cost + (is_set_up(item.need) ? item.need_cost : 0));
            slot.kind = kSetUp;
            slot.cost += item.need_cost;
            slot.has.insert(item.need);
        }
        slot.started = Clock::now();
        slot.host.begin(work_.request(chosen));
    }

    void collect(Slot& slot, size_t item) {
        slot.item.reset();
        work_.finish(item, slot.host.collect());
        estimate_.finish(slot.kind, slot.cost, slot.seconds());
        ++finished_;
    }

    void report(Progress& progress) const {
        double left = estimate_.seconds_left();
        std::string current;
        for (const Slot& slot : slots_) {
            if (slot.item) {
                left +=
                    estimate_.correction(slot.kind, slot.cost, slot.seconds(), slot.host.done());
                current = items_[*slot.item].name;
            }
        }
        progress.update(finished_, left / static_cast<double>(slots_.size()), current);
    }

    const PoolWork& work_;
    const std::vector<PoolItem>& items_;
    std::map<std::string, std::list<size_t>> waiting_;  ///< By need, the costliest first.
    std::map<std::string, double> waiting_cost_;
    std::list<Slot> slots_;
    size_t finished_ = 0;
    Estimate estimate_;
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
    } catch (const std::bad_alloc&) {
        send_message(
            socket_,
            std::string("the machine has run out of memory; free some, or use fewer --threads") +
                kError);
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
        const protocol::Ending ending = wait_for(std::exchange(pid_, -1));
        throw Error("a process of quantgate's own ended with {}{}{}", describe(ending),
                    ending.signal == SIGKILL ? ", perhaps for lack of memory" : "",
                    log_.last_words());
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
    Scheduler(work).run(hosts, title);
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
