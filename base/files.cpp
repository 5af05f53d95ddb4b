#include "base/files.h"

#include <cstdio>
#include <cstring>
#include <random>

#include "base/error.h"
#include "base/system.h"

namespace quantgate {

std::string random_name() {
    std::random_device random;  // process ids repeat across containers that share a folder
    return fmt::format("{:08x}{:08x}", random(), random());
}

std::ifstream open_file(const fs::path& path) {
    std::error_code ignored;
    if (fs::exists(path, ignored) && !fs::is_regular_file(path, ignored)) {
        throw Error("cannot read {}: it is not a regular file", path.string());
    }
    std::ifstream in(path, std::ios::binary);
    if (!in) {
        throw Error("cannot read {}: {}", path.string(), std::strerror(errno));
    }
    return in;
}

std::string read_file(const fs::path& path, size_t limit) {
    const MappedFile file(path);
    if (file.bytes().size() > limit) {
        throw Error("{} is larger than the limit of {} MiB", path.string(), limit / kMiB);
    }
    return std::string(file.bytes());
}

void write_file(const fs::path& path, std::string_view content) {
    const std::string partial = fmt::format("{}.{:.8}.partial", path.string(), random_name());
    std::FILE* file = std::fopen(partial.c_str(), "wb");
    const bool written = file != nullptr &&
                         std::fwrite(content.data(), 1, content.size(), file) == content.size() &&
                         flush_to_disk(file);
    std::error_code failure(errno, std::generic_category());
    if (file != nullptr) {
        std::fclose(file);
    }
    if (written) {
        fs::rename(partial, path, failure);
    }
    if (!written || failure) {
        std::remove(partial.c_str());
        throw Error("cannot write {}: {}", path.string(), failure.message());
    }
}

std::string stamp_of(const fs::path& path) {
    const std::optional<FileFacts> facts = facts_of(path);
    return facts ? fmt::format("{} {} {}", facts->id, facts->size, facts->written) : "";
}

void require_unchanged(const std::map<std::string, std::string>& stamps) {
    for (const auto& [path, stamp] : stamps) {
        if (stamp_of(path) != stamp) {
            throw Error("{} changed during the run; start it again", path);
        }
    }
}

void require_space(const fs::path& folder, double bytes, std::string_view advice) {
    if (const uintmax_t available = fs::space(folder).available;
        static_cast<double>(available) < bytes) {
        throw Error("too little disk space in {}: {:.0f} MiB are needed and {} MiB are free; {}",
                    folder.string(), bytes / kMiB + 1, available / kMiB, advice);
    }
}

TemporaryFolder::TemporaryFolder(const fs::path& prefix)
    : path_(prefix.string() + random_name().substr(0, 10)) {
    std::error_code failure;
    fs::create_directories(prefix.parent_path(), failure);
    if (failure || !fs::create_directory(path_, failure)) {
        throw Error("cannot write in {}: {}", prefix.parent_path().string(), failure.message());
    }
    fs::permissions(path_, fs::perms::owner_all, failure);
}

TemporaryFolder::~TemporaryFolder() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
}

}  // namespace quantgate
