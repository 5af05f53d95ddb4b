#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>
#include <wordexp.h>

#include <algorithm>
#include <array>

#include "base/command.h"
#include "base/error.h"

namespace quantgate {
namespace {

std::string read_and_close(int file) {
    std::string text;
    std::array<char, 65536> buffer{};
    for (ssize_t size = 0; (size = read(file, buffer.data(), buffer.size())) > 0;) {
        text.append(buffer.data(), size);
    }
    close(file);
    return text;
}

}  // namespace

CommandResult run_program(const std::vector<std::string>& arguments, Errors errors) {
    const std::vector<char*> argv = c_strings(arguments);
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC) != 0) {
        throw Error("cannot start {}: no pipe is available", arguments[0]);
    }
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    const int apart = errors == Errors::apart ? memfd_create("errors", MFD_CLOEXEC) : -1;
    posix_spawn_file_actions_adddup2(&actions, apart >= 0 ? apart : ends[1], STDERR_FILENO);
    pid_t child = 0;
    const int failure = posix_spawnp(&child, argv[0], &actions, nullptr, argv.data(), environ);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);

    CommandResult result{127, read_and_close(ends[0])};
    if (int status = 0; failure == 0 && waitpid(child, &status, 0) == child) {
        result.status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    }
    if (apart >= 0) {
        lseek(apart, 0, SEEK_SET);
        result.errors = read_and_close(apart);
    }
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
