#pragma once

#include "harness/worker/process.h"

namespace quantgate {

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
    [[nodiscard]] std::string last_words() const;

  private:
    Descriptor file_;
};

/// Forks a child that dies with its parent and prints to `log`. Returns 0 in the child.
int fork_child(const Log& log);

protocol::Ending wait_for(int child);

}  // namespace quantgate
