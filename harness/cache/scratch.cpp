#include "harness/cache/scratch.h"

#include <chrono>

#include "base/error.h"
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
        // Where a lock does not reach other machines, the age spares a run that has just begun.
        const auto settled = fs::file_time_type::clock::now() - std::chrono::minutes(1);
        if (FolderLock lock(entry); entry.last_write_time(ignored) < settled &&
                                    lock.try_to_take() == FolderLock::Attempt::taken) {
            fs::remove_all(entry, ignored);
        }
    }
}

}  // namespace

Scratch::Scratch() try : folder_(cache_folder() / "scratch/run-"), lock_(path()) {
    lock_.wait();
    write_file(path() / kScratchMark, "");
    sweep(path().parent_path());
} catch (const Error& error) {
    throw Error("{}; point QUANTGATE_CACHE at a folder that can be written", error.what());
}

void Scratch::require_space(double bytes) const {
    quantgate::require_space(cache_folder(), bytes,
                             "make room, or point QUANTGATE_CACHE at another disk");
}

}  // namespace quantgate
