#pragma once

#include <cstring>
#include <string>
#include <string_view>

#include "base/error.h"
#include "base/text.h"

namespace quantgate {

/// Reads a binary file front to back, refusing to pass its end.
struct Cursor {
    std::string_view rest;
    std::string file;

    std::string_view take(uint64_t count, uint64_t size = 1) {
        if (count > rest.size() / size) {
            throw Error("{} is truncated or damaged; download or copy it again", file);
        }
        const std::string_view taken = rest.substr(0, count * size);
        rest.remove_prefix(taken.size());
        return taken;
    }

    template <typename T> T read() {
        T value;
        std::memcpy(&value, take(sizeof value).data(), sizeof value);
        return value;
    }
};

/// Names the usual results of a failed or unfinished download.
inline void refuse_placeholders(std::string_view bytes, const std::string& file) {
    if (bytes.starts_with("version https://git-lfs")) {
        throw Error("{} is a Git LFS pointer, not the file itself; run 'git lfs pull'", file);
    }
    for (const auto& [magic, kind] : {std::pair{"\x1f\x8b", "compressed with gzip"},
                                      {"PK\x03\x04", "a zip archive"},
                                      {"\xfd"
                                       "7zXZ",
                                       "compressed with xz"},
                                      {"\x28\xb5\x2f\xfd", "compressed with zstd"},
                                      {"BZh91AY", "compressed with bzip2"},
                                      {"PAR1\x15", "a Parquet table"}}) {
        if (bytes.starts_with(magic)) {
            throw Error("{} is {}; unpack it first", file, kind);
        }
    }
    const std::string start = lower(trim(bytes.substr(0, 256)));
    for (const char* tag : {"<!doctype html", "<html"}) {
        if (start.starts_with(tag)) {
            throw Error("{} is an HTML page, probably from a failed download", file);
        }
    }
}

}  // namespace quantgate
