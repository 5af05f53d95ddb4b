#include "harness/cache/kept_folder.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <fmt/format.h>

namespace quantgate {
namespace {

/// Holds the folder's size.
constexpr const char* kSizeFile = ".quantgate-size";

int open_folder(const fs::path& path) {
    return open(path.c_str(), O_RDONLY | O_CLOEXEC | O_DIRECTORY | O_NOFOLLOW);
}

void record_size(const fs::path& path) {
    uintmax_t bytes = 0;
    std::error_code failure;
    for (fs::recursive_directory_iterator at(path, failure), end; at != end;
         at.increment(failure)) {
        if (struct stat info{}; lstat(at->path().c_str(), &info) == 0) {
            bytes += 512 * info.st_blocks;
        }
    }
    std::ofstream(path / kSizeFile) << bytes;
    fs::last_write_time(path, fs::file_time_type::clock::now(), failure);
}

}  // namespace

KeptFolder::KeptFolder(fs::path path) : path_(std::move(path)) {
    // Whoever had the lock may have been removing the folder.
    for (struct stat info{}; info.st_nlink == 0; fstat(lock_, &info)) {
        close(lock_);
        fs::create_directories(path_);
        lock_ = open_folder(path_);
        if (lock_ < 0 && errno != ENOENT) {
            throw fs::filesystem_error("cannot open", path_, {errno, std::generic_category()});
        }
        if (flock(lock_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
            fmt::print(stderr, "waiting for another quantgate to finish with its builds\n");
            flock(lock_, LOCK_EX);
        }
    }
    if (!size_of(path_)) {
        record_size(path_);
    }
    fs::last_write_time(path_, fs::file_time_type::clock::now());
}

KeptFolder::~KeptFolder() {
    record_size(path_);
    close(lock_);
}

std::optional<uintmax_t> KeptFolder::size_of(const fs::path& path) {
    std::ifstream file(path / kSizeFile);
    uintmax_t bytes = 0;
    file >> bytes;
    return file.is_open() ? std::optional(bytes) : std::nullopt;
}

void KeptFolder::remove(const fs::path& path) {
    const int folder = open_folder(path);
    if (std::error_code ignored; flock(folder, LOCK_EX | LOCK_NB) == 0) {
        // The mark goes last, so that a removal cut short is taken up again.
        for (const auto& entry : fs::directory_iterator(path, ignored)) {
            if (entry.path().filename() != kSizeFile) {
                fs::remove_all(entry, ignored);
            }
        }
        fs::remove_all(path, ignored);
    }
    close(folder);
}

}  // namespace quantgate
