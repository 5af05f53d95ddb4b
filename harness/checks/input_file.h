#pragma once

#include "base/files.h"
#include "base/sha256.h"

namespace quantgate {

/// Where something lies. It is the one part of a job that stays out of its hash.
struct Location {
    static constexpr bool kUnkeyed = true;

    std::string path;
    std::map<std::string, std::string> stamps;  ///< Of each of its files when it was hashed.
};

/// A file that a job reads, known by its content.
struct InputFile {
    Location location;
    std::string sha256;

    /// Throws if the file is no longer the one that was hashed.
    [[nodiscard]] fs::path path() const {
        require_unchanged(location.stamps);
        return location.path;
    }
};

/// Puts bulk data in a file, so that jobs need not each carry it.
inline InputFile store_input(const fs::path& path, std::string_view bytes) {
    write_file(path, bytes);
    return {{path.string()}, sha256(bytes)};
}

}  // namespace quantgate
