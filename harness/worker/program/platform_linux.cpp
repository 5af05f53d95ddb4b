#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <malloc.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "harness/worker/program/platform.h"

namespace quantgate::platform {
namespace {

int input = -1;
int output = -1;

cpu_set_t cores_of(pid_t process) {
    cpu_set_t cores{};
    sched_getaffinity(process, sizeof cores, &cores);
    return cores;
}

const cpu_set_t kAllCores = cores_of(0);
const cpu_set_t kDriversCores = cores_of(getppid());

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

/// qemu-user opens the system's libraries in a folder of its own, and keeps that from the program.
std::string as_the_kernel_sees(const char* path) {
    const int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0) {
        return path;
    }
    std::array<char, 4096> real{};
    const ssize_t size =
        readlink(("/proc/self/fd/" + std::to_string(file)).c_str(), real.data(), real.size());
    close(file);
    return size > 0 ? std::string(real.data(), size) : path;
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

void fill_new_memory([[maybe_unused]] uint8_t byte) {
#ifdef __GLIBC__
    // glibc fills new blocks with the complement of the low byte, if the value is not 0.
    mallopt(M_PERTURB, 0x100 | (byte ^ 0xff));
    // Large blocks then stay mapped, where faulting them in anew was a third of a sweep's time.
    mallopt(M_MMAP_THRESHOLD, 32 << 20);
    mallopt(M_TRIM_THRESHOLD, 128 << 20);
#endif
}

void redirect(const char* /*name*/, void* /*replacement*/) {}

bool can_fork() {
    return true;
}

std::optional<protocol::Ending> fork_and_wait() {
    const pid_t child = fork();
    if (child < 0) {
        throw std::bad_alloc();
    }
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        return std::nullopt;
    }
    int status = 0;
    while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
    }
    return WIFSIGNALED(status) ? protocol::Ending{0, WTERMSIG(status), WTERMSIG(status) == SIGALRM}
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

int make_room_for(int threads) {
    cpu_set_t cores = kAllCores;
    if (threads == 1) {
        CPU_AND(&cores, &kAllCores, &kDriversCores);  // an empty set changes nothing
    }
    sched_setaffinity(0, sizeof cores, &cores);
    return threads;
}

void stay_on_one_core() {
    cpu_set_t cores = cores_of(0);
    for (int core = CPU_SETSIZE - 1; CPU_COUNT(&cores) > 1; --core) {
        CPU_CLR(core, &cores);
    }
    sched_setaffinity(0, sizeof cores, &cores);
}

std::vector<std::string> environment() {
    std::vector<std::string> entries;
    for (char** entry = environ; *entry != nullptr; ++entry) {
        entries.emplace_back(*entry);
    }
    return entries;
}

std::vector<protocol::LoadedFile> loaded_files(const char* commit, bool /*unix_paths*/) {
    struct Search {
        const char* commit;
        std::vector<protocol::LoadedFile> files;
    } search{commit, {}};
    dl_iterate_phdr(
        [](dl_phdr_info* info, size_t, void* data) {
            auto& [text, files] = *static_cast<Search*>(data);
            if (*info->dlpi_name != 0 && std::strchr(info->dlpi_name, '/') == nullptr) {
                return 0;  // the vDSO
            }
            protocol::LoadedFile file{as_the_kernel_sees(info->dlpi_name)};
            for (const auto& segment : std::span(info->dlpi_phdr, info->dlpi_phnum)) {
                const uintptr_t place =
                    reinterpret_cast<uintptr_t>(text) - info->dlpi_addr - segment.p_vaddr;
                if (text != nullptr && segment.p_type == PT_LOAD && place < segment.p_filesz) {
                    file.commit_offset = segment.p_offset + place;
                    file.commit_size = std::strlen(text);
                }
            }
            files.push_back(file);
            return 0;
        },
        &search);
    return search.files;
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

void release_mappings(const std::string& path) {
    std::FILE* maps = std::fopen("/proc/self/maps", "re");
    if (maps == nullptr) {
        return;
    }
    for (std::array<char, 8192> text{}; std::fgets(text.data(), text.size(), maps) != nullptr;) {
        const std::string_view line = text.data();
        char* start = nullptr;
        char* end = nullptr;
        if (line.ends_with(" " + path + "\n") && line.find(" r--") == line.find(' ') &&
            std::sscanf(text.data(), "%p-%p", reinterpret_cast<void**>(&start),
                        reinterpret_cast<void**>(&end)) == 2) {
            madvise(start, end - start, MADV_DONTNEED);
        }
    }
    std::fclose(maps);
}

}  // namespace quantgate::platform
