#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <optional>

#include "base/fault.h"

namespace quantgate {

/// A worker's signs of life, in memory that it shares with the processes above it.
class Pulse {
  public:
    Pulse();

    /// Starts a step. One that outlasts the time limit ends the process, as a hang.
    void step(std::string_view stage);
    void set_time_limit(unsigned seconds) { shared_->time_limit = seconds; }
    /// How much of the task is done, from 0 to 1.
    void set_done(double fraction) { shared_->done = fraction; }
    /// Which of the task's trials is running, so that a crash can be replayed.
    void set_trial(uint64_t trial) { shared_->trial = trial; }

    [[nodiscard]] std::string stage() const { return shared_->stage.data(); }
    [[nodiscard]] unsigned time_limit() const { return shared_->time_limit; }
    [[nodiscard]] double done() const { return shared_->done; }
    [[nodiscard]] uint64_t trial() const { return shared_->trial; }

  private:
    struct Shared {
        std::array<char, 256> stage{};
        unsigned time_limit = 0;
        std::atomic<double> done = 0;
        uint64_t trial = 0;
    };
    std::shared_ptr<Shared> shared_;
};

/// What came of work in another process.
struct Isolated {
    std::string payload;
    std::optional<Fault> fault;  ///< The process crashed, hung or gave up.
    std::string error;           ///< The message of an Error that the work threw.
    uint64_t trial = 0;
};

/// An anonymous file that forked processes share.
class MemoryFile {
  public:
    MemoryFile();
    ~MemoryFile();
    MemoryFile(const MemoryFile&) = delete;
    MemoryFile& operator=(const MemoryFile&) = delete;

    [[nodiscard]] int descriptor() const { return descriptor_; }
    /// Up to `limit` bytes from the end.
    [[nodiscard]] std::string tail(size_t limit = SIZE_MAX) const;

  private:
    int descriptor_;
};

/// Forks a child that dies with its parent and prints to `log`. Returns 0 in the child.
int fork_worker(const MemoryFile& log);

/// Words for a process that ended before its work did, with its last output.
Fault describe_death(int wait_status, const Pulse& pulse, const MemoryFile& log);

/// Runs `work` in a forked child.
Isolated isolate(Pulse& pulse, const std::function<std::string()>& work);

}  // namespace quantgate
