#include "harness/worker/pool.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <list>
#include <set>
#include <utility>

#include "base/error.h"
#include "harness/run/codec.h"
#include "harness/worker/progress.h"
#include "harness/worker/timesheet.h"

namespace quantgate {
namespace {

volatile std::sig_atomic_t received_signal = 0;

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
    return recv(socket, message.data(), size, MSG_WAITALL) == std::ssize(message)
               ? std::optional(message)
               : std::nullopt;
}

/// A process that loads the build, keeps the grids that it has set up, and forks for each task.
class Host {
  public:
    Host(const Target& target, const std::vector<Task>& tasks) {
        std::array<int, 2> ends{};
        if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
            throw Error("cannot start a worker: too many open files");
        }
        pid_ = fork_worker(log_);
        socket_ = ends.at(pid_ == 0 ? 1 : 0);
        close(ends.at(pid_ == 0 ? 0 : 1));
        if (pid_ == 0) {
            serve(target, tasks);
        }
    }
    ~Host() {
        close(socket_);
        if (alive()) {
            kill(pid_, SIGKILL);
            waitpid(pid_, nullptr, 0);
        }
    }
    Host(const Host&) = delete;
    Host& operator=(const Host&) = delete;

    void begin(size_t index, const Task& next) {
        task = index;
        pulse.set_done(0);
        pulse.set_trial(0);
        for (const Type& type : next.grids) {
            grids.insert(type.id);
        }
        send_message(socket_, std::to_string(index));
    }

    Isolated collect() {
        task.reset();
        if (const auto message = receive_message(socket_)) {
            return decode<Isolated>(*message);
        }
        int status = 0;
        waitpid(std::exchange(pid_, -1), &status, 0);
        return {.fault = describe_death(status, pulse, log_)};
    }

    [[nodiscard]] bool alive() const { return pid_ > 0; }
    [[nodiscard]] int socket() const { return socket_; }

    Pulse pulse;
    std::optional<size_t> task;
    std::set<int> grids;

  private:
    [[noreturn]] void serve(const Target& target, const std::vector<Task>& tasks) {
        constexpr unsigned kGridTimeLimit = 120;  // IQ1's takes about 15 s
        try {
            std::optional<Worker> worker;
            while (const auto message = receive_message(socket_)) {
                const Task& next = tasks.at(std::stoul(*message));
                const unsigned limit = target.time_limit > 0 ? target.time_limit : next.time_limit;
                pulse.set_time_limit(std::max(limit, kGridTimeLimit));
                Worker& loaded = worker ? *worker : worker.emplace(target, pulse);
                for (const Type& type : next.grids) {
                    pulse.step(fmt::format("setting up {}", type.name()));
                    const BuildTime booked;
                    loaded.ggml().prepare(type);
                }
                pulse.set_time_limit(limit);
                send_message(socket_, encode(isolate(pulse, [&] { return next.body(loaded); })));
            }
        } catch (const std::exception& error) {
            send_message(socket_, encode(Isolated{.error = error.what()}));
        }
        _exit(0);
    }

    MemoryFile log_;
    pid_t pid_ = -1;
    int socket_ = -1;
};

class Pool {
  public:
    Pool(const Target& target, const std::vector<Task>& tasks)
        : target_(target), tasks_(tasks), results_(tasks.size()) {
        for (size_t i = 0; i < tasks.size(); ++i) {
            waiting_.push_back(i);
            total_cost_ += tasks[i].cost;
        }
        waiting_.sort([&](size_t a, size_t b) { return tasks[a].cost > tasks[b].cost; });
    }

    std::vector<Isolated> run(size_t jobs, const std::string& title) {
        Progress progress(title, tasks_.size());
        while (finished_ < tasks_.size()) {
            hosts_.remove_if([](const Host& host) { return !host.alive(); });
            while (hosts_.size() < std::min(jobs, tasks_.size() - finished_)) {
                hosts_.emplace_back(target_, tasks_);
            }
            std::vector<pollfd> sockets;
            for (Host& host : hosts_) {
                if (!host.task && !waiting_.empty()) {
                    assign(host);
                }
                sockets.push_back({host.task ? host.socket() : -1, POLLIN, 0});
            }
            report(progress);
            poll(sockets.data(), sockets.size(), 250);
            if (received_signal != 0) {
                throw Error("interrupted");
            }
            auto socket = sockets.begin();
            for (Host& host : hosts_) {
                if (socket++->revents != 0 && host.task) {
                    collect(host, *host.task);
                }
            }
        }
        return std::move(results_);
    }

  private:
    /// The costliest task, passing over those whose grids only another host has while others wait.
    void assign(Host& host) {
        const auto elsewhere = [&](const Type& type) {
            return !host.grids.contains(type.id) && std::ranges::any_of(hosts_, [&](const Host& h) {
                return h.grids.contains(type.id);
            });
        };
        auto chosen = std::ranges::find_if(
            waiting_, [&](size_t i) { return std::ranges::none_of(tasks_[i].grids, elsewhere); });
        chosen = chosen == waiting_.end() ? waiting_.begin() : chosen;
        host.begin(*chosen, tasks_[*chosen]);
        waiting_.erase(chosen);
    }

    void collect(Host& host, size_t index) {
        results_[index] = host.collect();
        if (!results_[index].error.empty()) {
            throw Error("{}", results_[index].error);
        }
        ++finished_;
        finished_cost_ += tasks_[index].cost;
    }

    void report(Progress& progress) const {
        double cost = finished_cost_;
        std::string current;
        for (const Host& host : hosts_) {
            if (host.task) {
                cost += host.pulse.done() * tasks_[*host.task].cost;
                current = tasks_[*host.task].id;
            }
        }
        progress.update(finished_, cost / total_cost_, current);
    }

    const Target& target_;
    const std::vector<Task>& tasks_;
    std::vector<Isolated> results_;
    std::list<size_t> waiting_;
    std::list<Host> hosts_;
    size_t finished_ = 0;
    double finished_cost_ = 0;
    double total_cost_ = 0;
};

}  // namespace

std::vector<Isolated> run_tasks(const Target& target, const std::vector<Task>& tasks, int jobs,
                                const std::string& title) {
    return Pool(target, tasks).run(jobs, title);
}

std::vector<Isolated> run_alone(const std::vector<Lane>& lanes, const std::vector<Turn>& turns,
                                const std::string& title) {
    std::vector<std::optional<Host>> hosts(lanes.size());
    std::vector<Isolated> results;
    Progress progress(title, turns.size());
    for (const auto& [lane, index] : turns) {
        if (!hosts[lane] || !hosts[lane]->alive()) {
            hosts[lane].emplace(lanes[lane].target, lanes[lane].tasks);
        }
        const Task& task = lanes[lane].tasks[index];
        progress.update(results.size(),
                        static_cast<double>(results.size()) / static_cast<double>(turns.size()),
                        task.id);
        hosts[lane]->begin(index, task);
        for (pollfd socket{hosts[lane]->socket(), POLLIN, 0};
             received_signal == 0 && poll(&socket, 1, 1000) <= 0;) {
        }
        if (received_signal != 0) {
            throw Error("interrupted");
        }
        if (!results.emplace_back(hosts[lane]->collect()).error.empty()) {
            throw Error("{}", results.back().error);
        }
    }
    return results;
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
