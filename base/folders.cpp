#include "base/folders.h"

#include "base/error.h"
#include "base/system.h"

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
    if (kOnWindows && !from_environment("LOCALAPPDATA").empty()) {
        return from_environment("LOCALAPPDATA") / "quantgate" / fs::path(in_home).filename();
    }
    if (!from_environment("HOME").empty()) {
        return from_environment("HOME") / in_home / "quantgate";
    }
    throw Error("there is no home folder; set {}", own);
}

}  // namespace

fs::path resource_folder() {
    // A link still tells the folder of a program that has been replaced.
    const fs::path program =
        fs::is_symlink(own_program()) ? fs::read_symlink(own_program()) : own_program();
    const fs::path installed = program.parent_path().parent_path() / "share/quantgate";
    return fs::exists(installed / "suites") ? installed : QUANTGATE_RESOURCES;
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

}  // namespace quantgate
