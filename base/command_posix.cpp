#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>
#include <wordexp.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "base/command.h"
#include "base/error.h"
#include "base/files.h"
#include "base/interrupt.h"
#include "base/posix.h"

extern char** environ;  // NOLINT(readability-redundant-declaration): not on macOS

namespace quantgate {
namespace {

/// Reads to the end, or to an interrupt.
std::string read_and_close(int file) {
    std::string text;
    std::array<char, 65536> buffer{};
    for (ssize_t size = 1; size != 0 && interrupt_signal() == 0;) {
        if (pollfd end{file, POLLIN, 0}; poll(&end, 1, 250) > 0) {
            size = std::max<ssize_t>(0, read(file, buffer.data(), buffer.size()));
            text.append(buffer.data(), size);
        }
    }
    close(file);
    return text;
}

int status_of(int ending) {
    return WIFEXITED(ending) ? WEXITSTATUS(ending) : 128 + WTERMSIG(ending);
}

/// Stands between quantgate and the program, with all signals blocked. Ninja gives each compiler a
/// process group of its own, so no signal to a group would end a build.
[[noreturn]] void supervise(char* const* argv, const std::array<int, 3>& streams,
                            const sigset_t& mask, pid_t parent) {
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK);
    posix_spawnattr_setpgroup(&attributes, getpgrp());
    posix_spawnattr_setsigmask(&attributes, &mask);
    setpgid(0, 0);  // it must outlive a SIGKILL to that group
    posix::adopt_descendants();
    posix::end_with_parent(SIGTERM);
    std::signal(SIGCHLD, [](int /*signal*/) {});  // macOS would drop it otherwise
    for (int number = 0; number < 3; ++number) {
        dup2(streams.at(number), number);
    }
    pid_t child = 0;
    if (getppid() != parent ||
        posix_spawnp(&child, argv[0], nullptr, &attributes, argv, environ) != 0) {
        _exit(127);
    }
    sigset_t awaited;
    sigemptyset(&awaited);
    sigaddset(&awaited, SIGCHLD);
    sigaddset(&awaited, SIGTERM);
    int ending = SIGTERM;
    for (int signal = 0; signal != SIGTERM && waitpid(child, &ending, WNOHANG) != child;) {
        sigwait(&awaited, &signal);
    }
    if (ending != 0) {
        posix::kill_descendants();
    }
    _exit(status_of(ending));
}

int file_in_memory(std::string_view content) {
    const int file = posix::nameless_file();
    if (file < 0 || pwrite(file, content.data(), content.size(), 0) != std::ssize(content)) {
        throw Error("cannot start a program: no memory or file is available");
    }
    return file;
}

}  // namespace

CommandResult run_program(const std::vector<std::string>& arguments, Errors errors,
                          std::string_view input) {
    const std::vector<char*> argv = c_strings(arguments);
    const std::array<int, 2> ends = posix::open_pipe();
    if (ends[0] < 0) {
        throw Error("cannot start {}: no pipe is available", arguments[0]);
    }
    const std::array streams{file_in_memory(input), ends[1],
                             errors == Errors::apart ? file_in_memory("") : ends[1]};
    sigset_t all;
    sigset_t mask;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &mask);
    const pid_t parent = getpid();
    const pid_t supervisor = fork();
    if (supervisor == 0) {
        supervise(argv.data(), streams, mask, parent);
    }
    pthread_sigmask(SIG_SETMASK, &mask, nullptr);
    close(streams[0]);
    close(streams[1]);

    CommandResult result{127, read_and_close(ends[0])};
    if (supervisor > 0 && interrupt_signal() != 0) {
        kill(supervisor, SIGTERM);
    }
    if (int ending = 0; supervisor > 0 && waitpid(supervisor, &ending, 0) == supervisor) {
        result.status = status_of(ending);
    }
    if (errors == Errors::apart) {
        lseek(streams[2], 0, SEEK_SET);
        result.errors = read_and_close(streams[2]);
    }
    stop_if_interrupted();
    return result;
}

std::vector<char*> c_strings(const std::vector<std::string>& words) {
    std::vector<char*> pointers(words.size() + 1);
    std::ranges::transform(words, pointers.begin(),
                           [](const std::string& word) { return const_cast<char*>(word.c_str()); });
    return pointers;
}

std::vector<std::string> command_words(const std::string& command) {
    wordexp_t expanded{};
    if (wordexp(command.c_str(), &expanded, WRDE_NOCMD | WRDE_UNDEF) != 0) {
        throw Error("'{}' is not a plain command: close its quotes, set its variables, and put "
                    "anything with | ; & < > ( ) or ` in a script",
                    command);
    }
    std::vector<std::string> words(expanded.we_wordv, expanded.we_wordv + expanded.we_wordc);
    wordfree(&expanded);
    return words;
}

}  // namespace quantgate
