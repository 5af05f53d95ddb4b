#include <fcntl.h>
#include <libproc.h>
#include <mach-o/dyld.h>
#include <sys/event.h>
#include <sys/mount.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "base/posix.h"
#include "base/system.h"

namespace quantgate {

fs::path own_program() {
    std::array<char, 4096> path{};
    uint32_t size = path.size();
    _NSGetExecutablePath(path.data(), &size);
    return fs::weakly_canonical(path.data());
}

/// The system's libraries are no files, and change with its version.
fs::path own_math_library() {
    return "/System/Library/CoreServices/SystemVersion.plist";
}

bool forbids_programs(const fs::path& folder) {
    struct statfs mount {};
    return statfs(folder.c_str(), &mount) == 0 && (mount.f_flags & MNT_NOEXEC) != 0;
}

namespace posix {

int nameless_file() {
    std::string path = (fs::temp_directory_path() / "quantgate-XXXXXX").string();
    const int file = mkostemp(path.data(), O_CLOEXEC);
    unlink(path.c_str());
    return file;
}

std::array<int, 2> open_pipe() {
    std::array<int, 2> ends{-1, -1};
    pipe(ends.data());
    for (const int end : ends) {
        fcntl(end, F_SETFD, FD_CLOEXEC);
    }
    return ends;
}

std::string path_to_share(int /*file*/) {
    return "";
}

/// It lasts only until an exec. A worker ends anyway when its input does.
void end_with_parent(int signal) {
    std::thread([signal, parent = getppid()] {
        struct kevent event {};
        EV_SET(&event, parent, EVFILT_PROC, EV_ADD, NOTE_EXIT, 0, nullptr);
        const int queue = kqueue();
        while (queue >= 0 && getppid() == parent) {
            struct kevent happened {};
            kevent(queue, &event, 1, &happened, 1, nullptr);
        }
        kill(getpid(), queue >= 0 ? signal : 0);
    }).detach();
}

void adopt_descendants() {}

/// Each is stopped first, so that it starts no further child.
void kill_descendants() {
    std::vector<pid_t> all{getpid()};
    for (size_t i = 0; i < all.size(); ++i) {
        std::array<pid_t, 1024> children{};
        proc_listchildpids(all[i], children.data(), sizeof children);
        for (const pid_t child : children) {
            all.insert(all.end(), child > 0 && kill(child, SIGSTOP) == 0 ? 1 : 0, child);
        }
    }
    for (const pid_t process : std::span(all).subspan(1)) {
        kill(process, SIGKILL);
    }
    while (wait(nullptr) > 0) {
    }
}

}  // namespace posix
}  // namespace quantgate
