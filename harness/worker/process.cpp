#include "harness/worker/process.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <utility>

#include "base/error.h"
#include "base/text.h"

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

Log::Log() : file_(memfd_create("quantgate-log", MFD_CLOEXEC)) {
    fcntl(descriptor(), F_SETFL, O_APPEND);
}

void Log::clear() const {
    std::ignore = ftruncate(descriptor(), 0);
}

std::string Log::last_words() const {
    const off_t size = lseek(descriptor(), 0, SEEK_END);
    std::string text(std::min<size_t>(size, 2000), 0);
    text.resize(std::max<ssize_t>(
        0, pread(descriptor(), text.data(), text.size(), size - std::ssize(text))));
    std::vector<std::string> lines = split(text, '\n');
    lines.erase(lines.begin(), lines.end() - std::min<ptrdiff_t>(std::ssize(lines), 4));
    std::string words;
    for (const std::string& line : lines) {
        words += words.empty() ? "" : " | ";
        for (const std::string& word : split(one_line(line), ' ')) {
            // Source paths belong to the machine that made the build.
            const bool path = word.starts_with('/') && word.size() > 1;
            words += (path ? word.substr(word.rfind('/') + 1) : word) + " ";
        }
        words = trim(words);
    }
    return words.empty() ? "" : "; last words: " + words;
}

SharedMemory::SharedMemory(size_t size) : file_(memfd_create("quantgate-data", MFD_CLOEXEC)) {
    void* memory = ftruncate(file_.number(), static_cast<off_t>(size)) != 0
                       ? MAP_FAILED
                       : mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file_.number(), 0);
    if (memory != MAP_FAILED) {
        bytes_ = {static_cast<char*>(memory), size};
    }
}

SharedMemory::~SharedMemory() {
    munmap(bytes_.data(), bytes_.size());
}

std::string SharedMemory::path() const {
    return fmt::format("/proc/{}/fd/{}", getpid(), file_.number());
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
    prctl(PR_SET_PDEATHSIG, SIGKILL);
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
                               : protocol::Ending{WEXITSTATUS(status)};
}

std::string describe(const protocol::Ending& ending) {
    if (ending.signal == 0) {
        return fmt::format("exit status {}", ending.exit_status);
    }
    const char* name = sigabbrev_np(ending.signal);
    return fmt::format("SIG{} (signal {})", name != nullptr ? name : "RT", ending.signal);
}

}  // namespace quantgate
