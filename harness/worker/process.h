#pragma once

#include <atomic>
#include <memory>
#include <span>
#include <string>

#include "harness/worker/protocol.h"

namespace quantgate {

/// A number that this process shares with those that it forks.
using SharedNumber = std::shared_ptr<std::atomic<double>>;
SharedNumber make_shared_number();

/// Closes a file descriptor at the end of its life.
class Descriptor {
  public:
    /// Throws if it is negative, as the call that made it failed.
    explicit Descriptor(int number);
    ~Descriptor() { close(); }
    Descriptor(const Descriptor&) = delete;
    Descriptor& operator=(const Descriptor&) = delete;

    [[nodiscard]] int number() const { return number_; }
    void close();

  private:
    int number_;
};

/// What another process prints, kept in memory.
class Log {
  public:
    Log();

    [[nodiscard]] int descriptor() const { return file_.number(); }
    void clear() const;

    /// "; last words: ..." with its last lines, or nothing.
    [[nodiscard]] std::string last_words() const;

  private:
    Descriptor file_;
};

/// Memory that any process on this machine can map by a path. Empty if there is none to be had.
class SharedMemory {
  public:
    explicit SharedMemory(size_t size);
    ~SharedMemory();
    SharedMemory(const SharedMemory&) = delete;
    SharedMemory& operator=(const SharedMemory&) = delete;

    [[nodiscard]] std::span<char> bytes() const { return bytes_; }
    [[nodiscard]] std::string path() const;

  private:
    Descriptor file_;
    std::span<char> bytes_;
};

/// Forks a child that dies with its parent and prints to `log`. Returns 0 in the child.
int fork_child(const Log& log);

protocol::Ending wait_for(int child);

/// "SIGSEGV (signal 11)" or "exit status 3".
std::string describe(const protocol::Ending& ending);

}  // namespace quantgate
