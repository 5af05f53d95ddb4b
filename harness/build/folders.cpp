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

fs::path program_folder() {
    return fs::read_symlink("/proc/self/exe").parent_path();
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

fs::path resource_folder() {
    const fs::path installed = program_folder().parent_path() / "share/quantgate";
    return fs::exists(installed / "suites") ? installed : QUANTGATE_RESOURCES;
}

fs::path module_folder() {
    return resource_folder() == QUANTGATE_RESOURCES
               ? program_folder()
               : program_folder().parent_path() / "lib/quantgate";
}

fs::path cache_folder() {
    return user_folder("QUANTGATE_CACHE", "XDG_CACHE_HOME", ".cache");
}

fs::path data_folder() {
    return user_folder("QUANTGATE_DATA", "XDG_DATA_HOME", ".local/share");
}

bool is_shipped(const fs::path& path) {
    return path.parent_path() == resource_folder() / "model/reference";
}

bool is_missing_data(const fs::path& path) {
    return !path.empty() && !fs::exists(path) &&
           path.string().starts_with((data_folder() / "").string());
}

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
