#include "harness/cache/kept_folder.h"

#include "base/error.h"

namespace quantgate {
namespace {

/// Holds the folder's size.
constexpr const char* kSizeFile = ".quantgate-size";

void record_size(const fs::path& path) {
    uintmax_t bytes = 0;
    std::error_code failure;
    for (fs::recursive_directory_iterator at(path, failure), end; at != end;
         at.increment(failure)) {
        bytes += at->is_symlink(failure) ? 0 : facts_of(*at).value_or(FileFacts()).on_disk;
    }
    std::ofstream(path / kSizeFile) << bytes;
    fs::last_write_time(path, fs::file_time_type::clock::now(), failure);
}

}  // namespace

KeptFolder::KeptFolder(fs::path path) : path_(std::move(path)) {
    // Whoever had the lock may have been removing the folder.
    do {
        fs::create_directories(path_);
        const bool was_there = lock_.emplace(path_).has_folder();
        if (!was_there && fs::exists(fs::symlink_status(path_)) &&
            !lock_.emplace(path_).has_folder()) {
            throw Error("cannot open the folder {}", path_.string());
        }
        if (lock_->try_to_take() == FolderLock::Attempt::busy) {
            fmt::print(stderr, "waiting for another quantgate to finish with its builds\n");
            lock_->wait();
        }
    } while (!lock_->has_folder());
    if (!size_of(path_)) {
        record_size(path_);
    }
    std::error_code ignored;
    fs::last_write_time(path_, fs::file_time_type::clock::now(), ignored);
}

KeptFolder::~KeptFolder() {
    record_size(path_);
}

std::optional<uintmax_t> KeptFolder::size_of(const fs::path& path) {
    std::ifstream file(path / kSizeFile);
    uintmax_t bytes = 0;
    file >> bytes;
    return file.is_open() ? std::optional(bytes) : std::nullopt;
}

void KeptFolder::remove(const fs::path& path) {
    FolderLock lock(path);
    if (std::error_code ignored; lock.try_to_take() == FolderLock::Attempt::taken) {
        // The mark goes last, so that a removal cut short is taken up again.
        for (const auto& entry : fs::directory_iterator(path, ignored)) {
            if (entry.path().filename() != kSizeFile) {
                fs::remove_all(entry, ignored);
            }
        }
        fs::remove_all(path, ignored);
    }
}

}  // namespace quantgate
