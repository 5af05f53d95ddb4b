#include "harness/build/folders.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <chrono>

#include "base/error.h"

namespace quantgate {
namespace {

fs::path from_environment(const char* name) {
    const char* value = std::getenv(name);
    return value == nullptr ? "" : value;
}

fs::path user_folder(const char* own, const char* xdg, const char* in_home) {
    if (!from_environment(own).empty()) {
        return fs::absolute(from_environment(own));
    }
    if (!from_environment(xdg).empty()) {
        return from_environment(xdg) / "quantgate";
    }
    if (!from_environment("HOME").empty()) {
        return from_environment("HOME") / in_home / "quantgate";
    }
    throw Error("there is no home folder; set {}", own);
}

/// A live run holds a lock on its folder. The age check covers the moment before it takes it.
void sweep(const fs::path& parent) {
    std::error_code ignored;
    const auto settled = fs::file_time_type::clock::now() - std::chrono::minutes(1);
    for (const auto& entry : fs::directory_iterator(parent, ignored)) {
        const int folder = open(entry.path().c_str(), O_RDONLY | O_CLOEXEC);
        if (entry.last_write_time(ignored) < settled && flock(folder, LOCK_EX | LOCK_NB) == 0) {
            fs::remove_all(entry, ignored);
        }
        close(folder);
    }
}

}  // namespace

fs::path resource_folder() {
    return QUANTGATE_RESOURCES;
}

fs::path cache_folder() {
    return user_folder("QUANTGATE_CACHE", "XDG_CACHE_HOME", ".cache");
}

fs::path data_folder() {
    return user_folder("QUANTGATE_DATA", "XDG_DATA_HOME", ".local/share");
}

Scratch::Scratch()
    : folder_(cache_folder() / "scratch/run-"), lock_(open(path().c_str(), O_RDONLY | O_CLOEXEC)) {
    flock(lock_, LOCK_EX);
    sweep(path().parent_path());
}

Scratch::~Scratch() {
    close(lock_);
}

void Scratch::require_space(uintmax_t bytes) const {
    if (const uintmax_t available = fs::space(path()).available; available < bytes) {
        throw Error(
            "too little disk space in {}: {} MiB are needed and {} MiB are free; make room, "
            "or point QUANTGATE_CACHE at another disk",
            cache_folder().string(), bytes / kMiB + 1, available / kMiB);
    }
}

}  // namespace quantgate
