#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "harness/worker/program/platform.h"

extern char** environ;  // NOLINT(readability-redundant-declaration): not on macOS

namespace quantgate::platform {
namespace {

int input = -1;
int output = -1;

template <typename Transfer, typename Byte>
bool transfer_all(Transfer transfer, int file, Byte* bytes, size_t size) {
    while (size > 0) {
        const ssize_t count = transfer(file, bytes, size);
        if (count > 0) {
            bytes += count;
            size -= count;
        } else if (count == 0 || errno != EINTR) {
            return false;
        }
    }
    return true;
}

}  // namespace

void take_streams() {
    input = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3);
    output = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3);
    dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    dup2(STDERR_FILENO, STDOUT_FILENO);
    std::setvbuf(stdout, nullptr, _IONBF, 0);  // ggml prints some complaints there, then aborts
}

bool read_all(char* bytes, size_t size) {
    return transfer_all(read, input, bytes, size);
}

bool write_all(const char* bytes, size_t size) {
    return transfer_all(write, output, bytes, size);
}

std::span<char> map_shared_file(const std::string& path, size_t size) {
    // On another machine, the path may be any file of any process.
    struct stat info {};
    if (stat(path.c_str(), &info) != 0 || !S_ISREG(info.st_mode) ||
        static_cast<size_t>(info.st_size) != size) {
        return {};
    }
    const int file = open(path.c_str(), O_RDWR | O_CLOEXEC);
    void* memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    return memory == MAP_FAILED ? std::span<char>() : std::span(static_cast<char*>(memory), size);
}

void* map_shared_memory(size_t size) {
    void* memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) {
        throw std::bad_alloc();
    }
    return memory;
}

size_t page_size() {
    return sysconf(_SC_PAGESIZE);
}

bool set_accessible(std::span<char> pages, bool accessible) {
    return mprotect(pages.data(), pages.size(), accessible ? PROT_READ | PROT_WRITE : PROT_NONE) ==
           0;
}

bool can_fork() {
    return true;
}

std::optional<protocol::Ending> fork_and_wait() {
    const pid_t child = fork();
    if (child < 0) {
        throw std::bad_alloc();
    }
    if (child == 0) {
        end_with_parent();
        return std::nullopt;
    }
    int status = 0;
    while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
    }
    // Of the signals that end a build, only this one has another number on macOS.
    const int signal = WTERMSIG(status) == SIGBUS ? 7 : WTERMSIG(status);
    return WIFSIGNALED(status) ? protocol::Ending{0, signal, signal == SIGALRM}
                               : protocol::Ending{WEXITSTATUS(status)};
}

void end_like(const protocol::Ending& ending) {
    if (ending.signal != 0) {
        std::signal(ending.signal, SIG_DFL);
        std::raise(ending.signal);
    }
    _exit(ending.exit_status);
}

void set_deadline(unsigned seconds) {
    alarm(seconds);
}

std::vector<std::string> environment() {
    std::vector<std::string> entries;
    for (char** entry = environ; *entry != nullptr; ++entry) {
        entries.emplace_back(*entry);
    }
    return entries;
}

void* find_function(const char* name) {
    return dlsym(RTLD_NEXT, name);
}

int call_in_library(const std::string& library, const char* name) {
    void* handle = dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (handle == nullptr) {
        return 0;
    }
    const auto function = reinterpret_cast<int (*)()>(dlsym(handle, name));
    const int answer = function != nullptr ? function() : 0;
    dlclose(handle);
    return answer;
}

}  // namespace quantgate::platform
