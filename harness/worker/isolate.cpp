#include "harness/worker/isolate.h"

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>

#include "base/error.h"
#include "base/text.h"

namespace quantgate {
namespace {

/// The last byte that a child writes says what came before it, and that it is whole.
constexpr char kPayload = 'p';
constexpr char kError = 'e';

std::string last_words(const MemoryFile& log) {
    std::vector<std::string> lines = split(log.tail(2000), '\n');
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

[[noreturn]] void work_and_exit(const std::function<std::string()>& work,
                                const MemoryFile& answer) {
    std::string text;
    try {
        text = work() + kPayload;
    } catch (const Error& error) {
        text = std::string(error.what()) + kError;
    } catch (const std::exception& escaped) {
        std::fprintf(stderr, "\nuncaught exception: %s\n", escaped.what());
        _exit(3);
    } catch (...) {
        _exit(3);
    }
    _exit(write(answer.descriptor(), text.data(), text.size()) == std::ssize(text) ? 0 : 3);
}

}  // namespace

Pulse::Pulse() {
    void* memory =
        mmap(nullptr, sizeof(Shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) {
        throw Error("cannot map memory: {}", std::strerror(errno));
    }
    shared_.reset(new (memory) Shared, [](Shared* shared) { munmap(shared, sizeof(Shared)); });
}

void Pulse::step(std::string_view stage) {
    auto& text = shared_->stage;
    text.at(stage.copy(text.data(), text.size() - 1)) = 0;
    alarm(shared_->time_limit);
}

MemoryFile::MemoryFile() : descriptor_(memfd_create("quantgate", MFD_CLOEXEC)) {
    if (descriptor_ < 0) {
        throw Error("cannot open a file in memory: {}", std::strerror(errno));
    }
}

MemoryFile::~MemoryFile() {
    close(descriptor_);
}

std::string MemoryFile::tail(size_t limit) const {
    const off_t size = lseek(descriptor_, 0, SEEK_END);
    std::string text(std::min<size_t>(size, limit), 0);
    text.resize(std::max<ssize_t>(
        0, pread(descriptor_, text.data(), text.size(), size - std::ssize(text))));
    return text;
}

int fork_worker(const MemoryFile& log) {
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
    // The driver hears of interrupts, and ends its workers.
    for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
        std::signal(number, SIG_IGN);
    }
    std::signal(SIGALRM, SIG_DFL);
    const rlimit no_core_dumps{0, 0};
    setrlimit(RLIMIT_CORE, &no_core_dumps);
    dup2(log.descriptor(), STDOUT_FILENO);
    dup2(log.descriptor(), STDERR_FILENO);
    std::setvbuf(stdout, nullptr, _IONBF, 0);  // ggml prints some complaints there, then aborts
    return 0;
}

Fault describe_death(int wait_status, const Pulse& pulse, const MemoryFile& log) {
    const std::string rest = fmt::format("while {}{}", pulse.stage(), last_words(log));
    if (!WIFSIGNALED(wait_status)) {
        return {"failure", fmt::format("exit status {} {}", WEXITSTATUS(wait_status), rest)};
    }
    const int number = WTERMSIG(wait_status);
    if (number == SIGALRM) {
        return {"hang", fmt::format("no progress for {} s {}", pulse.time_limit(), rest)};
    }
    const char* name = sigabbrev_np(number);
    return {"crash", fmt::format("SIG{} (signal {}{}) {}", name != nullptr ? name : "RT", number,
                                 number == SIGKILL ? ", perhaps for lack of memory" : "", rest)};
}

Isolated isolate(Pulse& pulse, const std::function<std::string()>& work) {
    const MemoryFile log;
    const MemoryFile answer;
    alarm(0);  // the child keeps the time from here on
    const pid_t child = fork_worker(log);
    if (child == 0) {
        pulse.step("starting");
        work_and_exit(work, answer);
    }
    int status = 0;
    while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
    }
    Isolated result{.trial = pulse.trial()};
    std::string text = answer.tail();
    if (status != 0 || text.empty()) {
        result.fault = describe_death(status, pulse, log);
    } else {
        (text.back() == kPayload ? result.payload : result.error) = text.substr(0, text.size() - 1);
    }
    return result;
}

}  // namespace quantgate
