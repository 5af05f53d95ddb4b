#include <fcntl.h>
#include <link.h>
#include <malloc.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstring>

#include "harness/worker/program/platform.h"

namespace quantgate::platform {
namespace {

cpu_set_t cores_of(pid_t process) {
    cpu_set_t cores{};
    sched_getaffinity(process, sizeof cores, &cores);
    return cores;
}

const cpu_set_t kAllCores = cores_of(0);
const cpu_set_t kDriversCores = cores_of(getppid());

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

void end_with_parent() {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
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
