#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "harness/worker/protocol.h"

namespace quantgate {

struct Launch {
    std::vector<std::string> command;
    std::vector<std::string> environment;  ///< NAME=VALUE
};

std::vector<std::string> entries_of(const std::map<std::string, std::string>& variables);

/// A program that ends with this process at the latest, with pipes to its input and its output.
class Child {
  public:
    /// A program that cannot start ends with status 127.
    explicit Child(const Launch& launch);
    ~Child();
    Child(const Child&) = delete;
    Child& operator=(const Child&) = delete;

    /// These move all the bytes. They fail if the child has gone, and for good once it has let
    /// `patience` seconds pass.
    bool read(char* bytes, size_t size, unsigned patience);
    bool write(const char* bytes, size_t size, unsigned patience);

    /// The rest of the first line of output that has the words, unless that takes too long.
    std::optional<std::string> await_line(std::string_view words, unsigned patience);

    /// Ends its input, and kills it unless it then ends within `patience` seconds.
    protocol::Ending stop(unsigned patience = kGraceSeconds);
    [[nodiscard]] bool alive() const;

    /// "; last words: ..." with its last lines on standard error, or nothing.
    [[nodiscard]] std::string last_words() const;
    void forget_words();

    static constexpr unsigned kGraceSeconds = 10;

  private:
    struct State;
    std::unique_ptr<State> state_;
};

/// Where the system cannot fork, setting this makes the calling thread's children fall silent.
inline thread_local const std::atomic<bool>* abandoned = nullptr;

/// A number that this process shares with those that it forks.
using SharedNumber = std::shared_ptr<std::atomic<double>>;
SharedNumber make_shared_number();

/// Memory that any process on this machine can map by a path. Empty if there is none to be had.
class SharedMemory {
  public:
    explicit SharedMemory(size_t size);

    [[nodiscard]] std::span<char> bytes() const { return bytes_; }
    [[nodiscard]] const std::string& path() const { return path_; }

  private:
    std::span<char> bytes_;
    std::string path_;
    std::shared_ptr<void> owner_;
};

/// A shell or a runner reports a signal as 128 more than its number, and so does a Windows worker.
protocol::Ending ending_of(int exit_status);

/// "SIGSEGV (signal 11)" or "exit status 3".
std::string describe(const protocol::Ending& ending);

constexpr size_t kLastBytes = 2000;

/// "; last words: ..." with the last lines of the text, or nothing.
std::string last_words_in(std::string_view text);

}  // namespace quantgate
