#pragma once

// Runs requests in forked processes. It knows nothing of what they mean.

#include <functional>
#include <vector>

#include "harness/worker/process.h"

namespace quantgate {

/// Answers requests in a host. It may say how much of one is done, from 0 to 1.
using Handler = std::function<std::string(const std::string& request, std::atomic<double>& done)>;

/// A forked process that keeps what its handler holds from one request to the next.
class Host {
  public:
    /// `start` is called in the new process.
    explicit Host(const std::function<Handler()>& start);
    ~Host();
    Host(const Host&) = delete;
    Host& operator=(const Host&) = delete;

    void begin(const std::string& request);

    /// Waits for the answer. Throws Error if the handler threw, the process died, or an interrupt
    /// came.
    std::string collect();

    [[nodiscard]] int socket() const { return socket_; }
    [[nodiscard]] double done() const { return *done_; }

  private:
    [[noreturn]] void serve(const std::function<Handler()>& start);

    Log log_;
    SharedNumber done_ = make_shared_number();
    int pid_ = -1;
    int socket_ = -1;
    bool busy_ = false;
};

struct PoolItem {
    std::string name;
    double cost = 1;  ///< Estimated seconds.
    /// What a host must set up for it and then keeps, with the seconds that this takes. An item
    /// waits for the host that has it, unless so much waits that a second set-up pays.
    std::string need;
    double need_cost = 0;
    int kind = 0;  ///< Items of one kind are off their estimates alike.
};

struct PoolWork {
    std::vector<PoolItem> items;
    std::function<Handler()> start_host;
    std::function<std::string(size_t item)> request;
    std::function<void(size_t item, const std::string& answer)> finish;  ///< As each one ends.
};

/// Runs the items on so many hosts, the costliest first.
void run_pool(const PoolWork& work, size_t hosts, const std::string& title);

/// Makes SIGINT, SIGTERM and SIGHUP end any wait here with an Error, so that clean-up runs.
void catch_interrupts();

/// The signal that arrived, or 0.
int interrupt_signal();

}  // namespace quantgate
