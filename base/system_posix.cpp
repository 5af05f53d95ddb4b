#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstring>

#include "base/error.h"
#include "base/system.h"

#ifdef __APPLE__
#define st_mtim st_mtimespec
#define st_atim st_atimespec
extern char** environ;
#endif

namespace quantgate {

void set_up_process() {
    std::signal(SIGXFSZ, SIG_IGN);  // a write past a size limit then fails as on a full disk
    std::signal(SIGCHLD, SIG_DFL);  // an inherited "ignore" would hide how workers end
}

bool is_terminal(std::FILE* stream) {
    return isatty(fileno(stream)) != 0;
}

int64_t own_process_id() {
    return getpid();
}

std::map<std::string, std::string> own_environment() {
    std::map<std::string, std::string> values;
    for (char** entry = environ; *entry != nullptr; ++entry) {
        const std::string_view text = *entry;
        values.emplace(text.substr(0, text.find('=')), text.substr(text.find('=') + 1));
    }
    return values;
}

double cpu_seconds() {
    double seconds = 0;
    for (const int whose : {RUSAGE_SELF, RUSAGE_CHILDREN}) {
        rusage usage{};
        getrusage(whose, &usage);
        seconds += static_cast<double>(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) +
                   1e-6 * static_cast<double>(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec);
    }
    return seconds;
}

std::optional<FileFacts> facts_of(const fs::path& path) {
    struct stat info {};
    if (stat(path.c_str(), &info) != 0) {
        return std::nullopt;
    }
    const auto nanoseconds = [](timespec time) {
        return static_cast<int64_t>(uint64_t{1'000'000'000} * time.tv_sec + time.tv_nsec);
    };
    return FileFacts{info.st_ino, static_cast<uintmax_t>(info.st_size),
                     uintmax_t{512} * info.st_blocks, nanoseconds(info.st_mtim),
                     nanoseconds(info.st_atim)};
}

void mark_used(const fs::path& path) {
    const std::array<timespec, 2> times{{{0, UTIME_NOW}, {0, UTIME_OMIT}}};
    utimensat(AT_FDCWD, path.c_str(), times.data(), 0);
}

bool flush_to_disk(std::FILE* file) {
    return std::fflush(file) == 0 && fsync(fileno(file)) == 0;
}

void allow_holes(const fs::path& /*path*/) {}

bool has_no_size_limits() {
    rlimit sizes{};
    rlimit addresses{};
    getrlimit(RLIMIT_FSIZE, &sizes);
    getrlimit(RLIMIT_AS, &addresses);
    return sizes.rlim_cur == RLIM_INFINITY && addresses.rlim_cur == RLIM_INFINITY;
}

FolderLock::FolderLock(const fs::path& folder)
    : folder_(folder),
      handle_(open(folder.c_str(), O_RDONLY | O_CLOEXEC | O_DIRECTORY | O_NOFOLLOW)) {}

FolderLock::~FolderLock() {
    close(static_cast<int>(handle_));
}

FolderLock::Attempt FolderLock::try_to_take() {
    return flock(static_cast<int>(handle_), LOCK_EX | LOCK_NB) == 0 ? Attempt::taken
           : errno == EWOULDBLOCK                                   ? Attempt::busy
                                                                    : Attempt::impossible;
}

void FolderLock::wait() {
    flock(static_cast<int>(handle_), LOCK_EX);
}

bool FolderLock::has_folder() const {
    struct stat info {};
    return fstat(static_cast<int>(handle_), &info) == 0 && info.st_nlink > 0 &&
           (!kOnMac || facts_of(folder_));
}

MappedFile::MappedFile(const fs::path& path) {
    open_file(path);
    const size_t size = fs::file_size(path);
    if (size == 0) {
        return;
    }
    const int file = open(path.c_str(), O_RDONLY);
    void* data = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file, 0);
    close(file);
    if (data == MAP_FAILED) {
        throw Error("cannot read {}: {}", path.string(), std::strerror(errno));
    }
    bytes_ = {static_cast<const char*>(data), size};
}

MappedFile::~MappedFile() {
    munmap(const_cast<char*>(bytes_.data()), bytes_.size());
}

void MappedFile::release() const {
    madvise(const_cast<char*>(bytes_.data()), bytes_.size(), MADV_DONTNEED);
}

}  // namespace quantgate
