#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/statvfs.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include <fmt/format.h>

#include "base/posix.h"
#include "base/system.h"

namespace quantgate {

fs::path own_program() {
    return "/proc/self/exe";
}

fs::path own_math_library() {
    Dl_info library{};
    dladdr(dlsym(RTLD_DEFAULT, "exp"), &library);
    return library.dli_fname;
}

bool forbids_programs(const fs::path& folder) {
    struct statvfs mount {};
    return statvfs(folder.c_str(), &mount) == 0 && (mount.f_flag & ST_NOEXEC) != 0;
}

namespace posix {

int nameless_file() {
    return memfd_create("quantgate", MFD_CLOEXEC);
}

std::array<int, 2> open_pipe() {
    std::array<int, 2> ends{-1, -1};
    std::ignore = pipe2(ends.data(), O_CLOEXEC);
    return ends;
}

std::string path_to_share(int file) {
    return fmt::format("/proc/{}/fd/{}", getpid(), file);
}

void end_with_parent(int signal) {
    prctl(PR_SET_PDEATHSIG, signal);
}

void adopt_descendants() {
    prctl(PR_SET_NAME, "supervisor");
    prctl(PR_SET_CHILD_SUBREAPER, 1);
}

/// A subreaper inherits the children of each one that it kills.
void kill_descendants() {
    do {
        std::error_code ignored;
        for (const auto& process : fs::directory_iterator("/proc", ignored)) {
            const pid_t pid = std::atoi(process.path().filename().c_str());
            if (pid > 0 && waitpid(pid, nullptr, WNOHANG) == 0) {
                kill(pid, SIGKILL);
            }
        }
    } while (wait(nullptr) > 0);
}

}  // namespace posix
}  // namespace quantgate
