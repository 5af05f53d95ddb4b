#include "harness/worker/process_posix.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <utility>

#include "base/command.h"
#include "base/error.h"
#include "base/posix.h"

extern char** environ;  // NOLINT(readability-redundant-declaration): not on macOS

namespace quantgate {

SharedNumber make_shared_number() {
    using Number = std::atomic<double>;
    void* memory =
        mmap(nullptr, sizeof(Number), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) {
        throw Error("cannot map memory: {}", std::strerror(errno));
    }
    return {new (memory) Number(0), [](Number* number) { munmap(number, sizeof(Number)); }};
}

Descriptor::Descriptor(int number) : number_(number) {
    if (number < 0) {
        throw Error("cannot start a worker: {}", std::strerror(errno));
    }
}

void Descriptor::close() {
    if (number_ >= 0) {
        ::close(std::exchange(number_, -1));
    }
}

Log::Log() : file_(posix::nameless_file()) {
    fcntl(descriptor(), F_SETFL, O_APPEND);
}

void Log::clear() const {
    std::ignore = ftruncate(descriptor(), 0);
}

std::string Log::last_words() const {
    const off_t size = lseek(descriptor(), 0, SEEK_END);
    std::string text(std::min<size_t>(size, kLastBytes), 0);
    text.resize(std::max<ssize_t>(
        0, pread(descriptor(), text.data(), text.size(), size - std::ssize(text))));
    return last_words_in(text);
}

SharedMemory::SharedMemory(size_t size) {
    const auto file = std::make_shared<Descriptor>(posix::nameless_file());
    path_ = posix::path_to_share(file->number());
    void* memory = path_.empty() || ftruncate(file->number(), static_cast<off_t>(size)) != 0
                       ? MAP_FAILED
                       : mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file->number(), 0);
    if (memory != MAP_FAILED) {
        bytes_ = {static_cast<char*>(memory), size};
        owner_ = {memory, [file, size](void* mapped) { munmap(mapped, size); }};
    }
}

int fork_child(const Log& log) {
    std::fflush(nullptr);
    const pid_t parent = getpid();
    const pid_t child = fork();
    if (child < 0) {
        throw Error("cannot start a worker: {}", std::strerror(errno));
    }
    if (child > 0) {
        return child;
    }
    posix::end_with_parent(SIGKILL);
    if (getppid() != parent) {
        _exit(3);
    }
    // The driver hears of interrupts, and ends its children. A closed pipe shows on writing.
    for (const int number : {SIGINT, SIGTERM, SIGHUP, SIGPIPE}) {
        std::signal(number, SIG_IGN);
    }
    std::signal(SIGALRM, SIG_DFL);
    const rlimit no_core_dumps{0, 0};
    setrlimit(RLIMIT_CORE, &no_core_dumps);
    dup2(log.descriptor(), STDOUT_FILENO);
    dup2(log.descriptor(), STDERR_FILENO);
    return 0;
}

protocol::Ending wait_for(int child) {
    int status = 0;
    while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
    }
    return WIFSIGNALED(status) ? protocol::Ending{0, WTERMSIG(status), WTERMSIG(status) == SIGALRM}
                               : ending_of(WEXITSTATUS(status));
}

struct Child::State {
    struct Pipe {
        Pipe() : Pipe(posix::open_pipe()) {}
        explicit Pipe(std::array<int, 2> ends) : reading(ends[0]), writing(ends[1]) {}

        Descriptor reading;
        Descriptor writing;
    };

    template <typename Transfer, typename Byte>
    bool transfer(Transfer move, pollfd end, Byte* bytes, size_t size, unsigned patience) {
        while (size > 0 && !silent) {
            if (const int ready = poll(&end, 1, milliseconds(patience)); ready <= 0) {
                silent = ready == 0;
                continue;
            }
            if (const ssize_t count = move(end.fd, bytes, size); count > 0) {
                bytes += count;
                size -= count;
            } else if (count == 0 || (errno != EINTR && errno != EAGAIN)) {
                return false;
            }
        }
        return size == 0;
    }

    static int milliseconds(unsigned seconds) {
        return static_cast<int>(std::min(seconds, 2'000'000U) * 1000);
    }

    Log log;
    Pipe input;
    Pipe output;
    int pid = fork_child(log);
    bool silent = false;
};

Child::Child(const Launch& launch) : state_(std::make_unique<State>()) {
    const auto& [command, environment] = launch;
    if (state_->pid == 0) {
        dup2(state_->input.reading.number(), STDIN_FILENO);
        dup2(state_->output.writing.number(), STDOUT_FILENO);
        std::vector<char*> entries = c_strings(environment);
        environ = entries.data();
        execvp(command[0].c_str(), c_strings(command).data());
        std::perror(command[0].c_str());
        _exit(127);
    }
    state_->input.reading.close();
    state_->output.writing.close();
    fcntl(state_->input.writing.number(), F_SETFL, O_NONBLOCK);
}

Child::~Child() {
    if (alive()) {
        stop();
    }
}

bool Child::read(char* bytes, size_t size, unsigned patience) {
    return state_->transfer(::read, {state_->output.reading.number(), POLLIN, 0}, bytes, size,
                            patience);
}

bool Child::write(const char* bytes, size_t size, unsigned patience) {
    const auto before = std::signal(SIGPIPE, SIG_IGN);
    const bool written = state_->transfer(::write, {state_->input.writing.number(), POLLOUT, 0},
                                          bytes, size, patience);
    std::signal(SIGPIPE, before);
    return written;
}

protocol::Ending Child::stop(unsigned patience) {
    state_->input.writing.close();
    pollfd end{state_->output.reading.number(), POLLHUP, 0};
    if (state_->silent || poll(&end, 1, State::milliseconds(patience)) <= 0) {
        kill(state_->pid, SIGKILL);
    }
    protocol::Ending ending = wait_for(std::exchange(state_->pid, -1));
    ending.timed_out |= state_->silent;
    return ending;
}

bool Child::alive() const {
    return state_->pid > 0;
}

std::string Child::last_words() const {
    return state_->log.last_words();
}

void Child::forget_words() {
    state_->log.clear();
}

}  // namespace quantgate
