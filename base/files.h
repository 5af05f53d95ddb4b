#pragma once

#include <filesystem>
#include <fstream>
#include <map>
#include <span>
#include <string>
#include <string_view>

namespace quantgate {

namespace fs = std::filesystem;

constexpr size_t kMiB = size_t{1} << 20;

/// 16 hex digits.
std::string random_name();

/// Opens a regular file for binary reading.
std::ifstream open_file(const fs::path& path);

/// Reads a whole file, refusing one of more than `limit` bytes.
std::string read_file(const fs::path& path, size_t limit = 1024 * kMiB);

/// Replaces `path` in one step: readers see the old content or the new, even after a power cut.
void write_file(const fs::path& path, std::string_view content);

/// Changes whenever the file is written or replaced. Empty if there is no such file.
std::string stamp_of(const fs::path& path);

/// Throws if a file no longer has its stamp. `stamps` is by path.
void require_unchanged(const std::map<std::string, std::string>& stamps);

/// Throws unless the disk of `folder` has room for `bytes` more. `advice` ends the message.
void require_space(const fs::path& folder, double bytes, std::string_view advice);

/// A read-only view of a whole file.
class MappedFile {
  public:
    explicit MappedFile(const fs::path& path);
    ~MappedFile();
    MappedFile(const MappedFile&) = delete;
    MappedFile& operator=(const MappedFile&) = delete;

    [[nodiscard]] std::string_view bytes() const { return bytes_; }
    /// Gives back the memory of what has been read. The view stays valid.
    void release() const;

  private:
    std::string_view bytes_;
};

/// A uniquely named folder, removed with its content on destruction.
class TemporaryFolder {
  public:
    /// The name is `prefix` followed by random characters.
    explicit TemporaryFolder(const fs::path& prefix);
    ~TemporaryFolder();
    TemporaryFolder(const TemporaryFolder&) = delete;
    TemporaryFolder& operator=(const TemporaryFolder&) = delete;

    [[nodiscard]] const fs::path& path() const { return path_; }

  private:
    fs::path path_;
};

template <typename Range> std::string_view as_chars(const Range& range) {
    const auto bytes = std::as_bytes(std::span(range));
    return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

}  // namespace quantgate
