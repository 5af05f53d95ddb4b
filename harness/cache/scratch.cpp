#include "harness/cache/scratch.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <chrono>

#include "base/folders.h"

namespace quantgate {
namespace {

/// Tells a scratch folder from whatever else the user keeps beside it.
constexpr const char* kScratchMark = ".quantgate-scratch";

/// A live run holds a lock on its folder, which it takes before it marks it.
void sweep(const fs::path& parent) {
    std::error_code ignored;
    for (const auto& entry : fs::directory_iterator(parent, ignored)) {
        if (!entry.path().filename().string().starts_with("run-") ||
            !fs::exists(entry.path() / kScratchMark, ignored)) {
            continue;
        }
        const int folder = open(entry.path().c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW);
        // Where a lock does not reach other machines, the age spares a run that has just begun.
        const auto settled = fs::file_time_type::clock::now() - std::chrono::minutes(1);
        if (entry.last_write_time(ignored) < settled && flock(folder, LOCK_EX | LOCK_NB) == 0) {
            fs::remove_all(entry, ignored);
        }
        close(folder);
    }
}

}  // namespace

Scratch::Scratch()
    : folder_(cache_folder() / "scratch/run-"), lock_(open(path().c_str(), O_RDONLY | O_CLOEXEC)) {
    flock(lock_, LOCK_EX);
    write_file(path() / kScratchMark, "");
    sweep(path().parent_path());
}

Scratch::~Scratch() {
    close(lock_);
}

void Scratch::require_space(double bytes) const {
    quantgate::require_space(cache_folder(), bytes,
                             "make room, or point QUANTGATE_CACHE at another disk");
}

}  // namespace quantgate
