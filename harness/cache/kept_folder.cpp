#include "harness/cache/kept_folder.h"

#include "base/error.h"
#include "base/machine.h"
#include "base/sha256.h"
#include "base/text.h"

namespace quantgate {
namespace {

/// Holds the folder's size.
constexpr const char* kSizeFile = ".quantgate-size";

/// Says who has the folder.
constexpr const char* kHolderFile = ".quantgate-holder";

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

KeptFolder::KeptFolder(fs::path path, const std::string& purpose) : path_(std::move(path)) {
    take(/*waiting=*/true);
    std::ofstream(path_ / kHolderFile)
        << fmt::format("process {}, since {}, {}", own_process_id(), timestamp(), purpose);
}

KeptFolder::KeptFolder(const FirstFree& wanted) {
    const fs::path& stem = wanted.series;
    for (int number = 0; number == 0 || !take(/*waiting=*/false); ++number) {
        path_ = stem.parent_path() / sha256(fmt::format("{} {}", stem.filename().string(), number));
    }
}

bool KeptFolder::take(bool waiting) {
    // Whoever had the lock may have been removing the folder.
    do {
        fs::create_directories(path_);
        const bool was_there = lock_.emplace(path_).has_folder();
        if (!was_there && fs::exists(fs::symlink_status(path_)) &&
            !lock_.emplace(path_).has_folder()) {
            throw Error("cannot open the folder {}", path_.string());
        }
        if (lock_->try_to_take() == FolderLock::Attempt::busy) {
            if (!waiting) {
                return false;
            }
            std::string holder;
            std::getline(std::ifstream(path_ / kHolderFile), holder);
            fmt::print(stderr, "waiting for another quantgate: {}\n", one_line(holder));
            lock_->wait();
        }
    } while (!lock_->has_folder());
    if (!size_of(path_)) {
        record_size(path_);
    }
    std::error_code ignored;
    fs::last_write_time(path_, fs::file_time_type::clock::now(), ignored);
    return true;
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
