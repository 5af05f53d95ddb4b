#include "harness/worker/connection.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <random>
#include <utility>

#include "base/command.h"
#include "base/error.h"
#include "base/folders.h"
#include "base/text.h"

namespace quantgate {
namespace {

/// Larger messages go through the pipe. Pages that are never touched cost nothing.
constexpr size_t kSharedBytes = size_t{16} << 20;

/// The worker keeps its own time. This much later, the driver takes it or its runner for stuck.
constexpr unsigned kGraceSeconds = 10;

/// What a runner may print before the worker's greeting.
constexpr size_t kLongestBanner = 1 << 16;

std::array<int, 2> open_pipe() {
    std::array<int, 2> ends{-1, -1};
    std::ignore = pipe2(ends.data(), O_CLOEXEC);
    return ends;
}

/// Ends the run where the machine, or quantgate, is to blame and not the build. A bisection would
/// otherwise take the commit for bad.
void refuse_to_blame_the_build(const protocol::Ending& ending, const std::string& rest) {
    const auto says = [words = lower(rest)](std::initializer_list<const char*> signs) {
        return std::ranges::any_of(
            signs, [&](const char* sign) { return words.find(sign) != std::string::npos; });
    };
    if (ending.exit_status == protocol::kOwnFailure) {
        throw Error("quantgate's own worker failed {}", rest);
    }
    if (says({"iostream error", "no space left", "file too large", "quota exceeded"})) {
        throw Error("the build could not write to {}; is the disk full? It ended {}",
                    cache_folder().string(), rest);
    }
    // Only the kernel's killer, or a person, sends SIGKILL.
    if ((ending.signal == SIGKILL && !ending.timed_out) ||
        says({"bad_alloc", "failed to allocate", "cannot allocate", "unable to allocate",
              "insufficient memory", "out of memory", "outofdevicememory", "thread creation failed",
              "resource temporarily unavailable"})) {
        throw Error("the machine seems to have run out of memory; free some, or use fewer "
                    "--threads. The worker ended with {} {}",
                    describe(ending), rest);
    }
}

}  // namespace

Connection::Connection(const std::vector<std::string>& command,
                       const std::vector<std::string>& environment, unsigned time_limit)
    : requests_(open_pipe()),
      replies_(open_pipe()),
      memory_(kSharedBytes),
      channel_(
          [this](char* bytes, size_t size) {
              return transfer(replies_.reading.number(), bytes, size, true);
          },
          [this](const char* bytes, size_t size) {
              return transfer(requests_.writing.number(), const_cast<char*>(bytes), size, false);
          }),
      pid_(fork_child(log_)),
      time_limit_(time_limit) {
    if (pid_ == 0) {
        dup2(requests_.reading.number(), STDIN_FILENO);
        dup2(replies_.writing.number(), STDOUT_FILENO);
        execvpe(command[0].c_str(), c_strings(command).data(), c_strings(environment).data());
        std::perror(command[0].c_str());
        _exit(127);
    }
    requests_.reading.close();
    replies_.writing.close();
    fcntl(requests_.writing.number(), F_SETFL, O_NONBLOCK);
    await_greeting(command.size() > 1 ? fmt::format("the worker, through '{}',", command[0])
                                      : "the worker");

    if (const std::span<char> bytes = memory_.bytes(); !bytes.empty()) {
        std::random_device random;
        const uint64_t proof = uint64_t{random()} << 32 | random();
        std::memcpy(bytes.data(), &proof, sizeof proof);
        shares_memory_ = exchange(protocol::Share{memory_.path(), bytes.size(), proof});
        channel_.share(shares_memory_ ? bytes : std::span<char>());
    }
}

Connection::~Connection() {
    if (alive()) {
        stop();
    }
}

void Connection::await_greeting(const std::string& program) {
    std::string text;
    size_t start = std::string::npos;
    for (char letter = 0; start == std::string::npos;
         start = letter == '\n' ? text.rfind(protocol::kGreeting) : start) {
        if (text.size() > kLongestBanner ||
            !transfer(replies_.reading.number(), &letter, 1, true)) {
            const protocol::Ending ending = stop();
            throw Error("{} did not start: {}{}", program,
                        ending.timed_out ? "no answer" : describe(ending), log_.last_words());
        }
        text += letter;
    }
    if (const long version = std::strtol(&text[start + protocol::kGreeting.size()], nullptr, 10);
        version != protocol::kVersion) {
        stop();
        throw Error("{} speaks protocol {}, and this quantgate {}; install quantgate again",
                    program, version, protocol::kVersion);
    }
}

bool Connection::transfer(int descriptor, char* bytes, size_t size, bool reading) {
    const auto patience =
        static_cast<int>(std::min(time_limit_ + kGraceSeconds, 2'000'000U) * 1000);
    while (size > 0 && !silent_) {
        pollfd end{descriptor, static_cast<short>(reading ? POLLIN : POLLOUT), 0};
        if (const int ready = poll(&end, 1, patience); ready <= 0) {
            silent_ = ready == 0;
            continue;
        }
        const ssize_t count =
            reading ? read(descriptor, bytes, size) : write(descriptor, bytes, size);
        if (count > 0) {
            bytes += count;
            size -= count;
        } else if (count == 0 || (errno != EINTR && errno != EAGAIN)) {
            return false;
        }
    }
    return size == 0;
}

/// A worker ends when its input does, and its output with it. One that does not is killed.
protocol::Ending Connection::stop() {
    requests_.writing.close();
    pollfd end{replies_.reading.number(), 0, 0};
    if (silent_ || poll(&end, 1, kGraceSeconds * 1000) <= 0) {
        kill(pid_, SIGKILL);
    }
    protocol::Ending ending = wait_for(std::exchange(pid_, -1));
    ending.timed_out |= silent_;
    return ending;
}

void Connection::fail(const protocol::Ending& ending) {
    const std::string rest = fmt::format("while {}{}", stage_, log_.last_words());
    refuse_to_blame_the_build(ending, rest);
    fault_ = ending.timed_out
                 ? Fault{"hang", fmt::format("no progress for {} s {}", time_limit_, rest)}
                 : Fault{ending.signal != 0 ? "crash" : "failure", describe(ending) + " " + rest};
    throw BuildFailure(*fault_);
}

std::pair<FrameHeader, std::string_view> Connection::receive() {
    FrameHeader header;
    const auto body =
        channel_.receive_header(header) ? channel_.receive_body(header) : std::nullopt;
    if (!body) {
        fail(stop());
    }
    return {header, *body};
}

std::string_view Connection::await_reply(const Listener& listener) {
    while (true) {
        const auto [header, body] = receive();
        if (header.frame == Frame::ended) {
            fail(wire::decode<protocol::Ending>(body));
        }
        if (header.frame == Frame::reply) {
            last_seconds_ = 1e-6 * static_cast<double>(header.time);
            return body;
        }
        channel_.send({Frame::reply}, listener(header.message, body));
    }
}

void Connection::begin_session() {
    if (fault_) {
        throw BuildFailure(*fault_);
    }
    if (!std::exchange(in_session_, true)) {
        log_.clear();
        channel_.send({Frame::begin}, protocol::Done());
    }
}

void Connection::prepare(int type) {
    end_session();
    exchange(protocol::Prepare{type});
}

void Connection::end_session() {
    if (!alive() || !std::exchange(in_session_, false)) {
        return;
    }
    channel_.send({Frame::leave}, protocol::Done());
    if (std::exchange(fault_, std::nullopt)) {
        return;  // its ending has been heard
    }
    auto received = receive();
    while (received.first.frame != Frame::ended) {
        received = receive();
    }
    if (const auto ending = wire::decode<protocol::Ending>(received.second);
        ending.signal != 0 || ending.exit_status != 0) {
        stop();
        fail(ending);
    }
}

}  // namespace quantgate
