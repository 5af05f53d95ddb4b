#include "base/files.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <cstring>

#include "base/error.h"

namespace quantgate {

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
    const std::string partial = fmt::format("{}.{}.partial", path.string(), getpid());
    std::FILE* file = std::fopen(partial.c_str(), "wb");
    const bool written = file != nullptr &&
                         std::fwrite(content.data(), 1, content.size(), file) == content.size() &&
                         std::fflush(file) == 0 && fsync(fileno(file)) == 0 &&
                         std::rename(partial.c_str(), path.c_str()) == 0;
    const int cause = errno;
    if (file != nullptr) {
        std::fclose(file);
    }
    if (!written) {
        std::remove(partial.c_str());
        throw Error("cannot write {}: {}", path.string(), std::strerror(cause));
    }
}

std::string stamp_of(const fs::path& path) {
    struct stat info {};
    return stat(path.c_str(), &info) != 0 ? ""
                                          : fmt::format("{} {} {}.{}", info.st_ino, info.st_size,
                                                        info.st_mtim.tv_sec, info.st_mtim.tv_nsec);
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

MappedFile::MappedFile(const fs::path& path) {
    open_file(path);
    const size_t size = fs::file_size(path);
    if (size == 0) {
        return;
    }
    const int file = open(path.c_str(), O_RDONLY);
    void* data = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file, 0);
    close(file);
    if (data == MAP_FAILED) {
        throw Error("cannot read {}: {}", path.string(), std::strerror(errno));
    }
    bytes_ = {static_cast<const char*>(data), size};
}

MappedFile::~MappedFile() {
    munmap(const_cast<char*>(bytes_.data()), bytes_.size());
}

void MappedFile::release() const {
    madvise(const_cast<char*>(bytes_.data()), bytes_.size(), MADV_DONTNEED);
}

TemporaryFolder::TemporaryFolder(const fs::path& prefix) {
    std::error_code ignored;  // mkdtemp reports it
    fs::create_directories(prefix.parent_path(), ignored);
    std::string name = prefix.string() + "XXXXXX";
    if (mkdtemp(name.data()) == nullptr) {
        throw Error("cannot write in {}: {}", prefix.parent_path().string(), std::strerror(errno));
    }
    path_ = name;
}

TemporaryFolder::~TemporaryFolder() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
}

}  // namespace quantgate
