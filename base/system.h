#pragma once

// What quantgate needs to know of its operating system's files and of its own process. A file named
// *_linux.cpp, *_macos.cpp or *_windows.cpp is compiled for that system alone, and *_posix.cpp for
// the first two.

#include <cstdio>
#include <optional>
#include <vector>

#include "base/files.h"

namespace quantgate {

#ifdef _WIN32
constexpr bool kOnWindows = true;
#else
constexpr bool kOnWindows = false;
#endif

#ifdef __APPLE__
constexpr bool kOnMac = true;
#else
constexpr bool kOnMac = false;
#endif

/// Makes the standard streams carry UTF-8 and line feeds as they are, and lets children's endings
/// and a full disk be seen.
void set_up_process();

bool is_terminal(std::FILE* stream);

fs::path own_program();

int64_t own_process_id();

/// The library that has this process's exp and log.
fs::path own_math_library();

std::map<std::string, std::string> own_environment();

/// Of this process and of its children that have ended.
double cpu_seconds();

struct FileFacts {
    uint64_t id = 0;
    uintmax_t size = 0;
    uintmax_t on_disk = 0;
    int64_t written = 0;  ///< In the system's finest unit.
    int64_t used = 0;
};

/// Nothing if there is no such file or folder.
std::optional<FileFacts> facts_of(const fs::path& path);

/// Sets the time of use alone.
void mark_used(const fs::path& path);

bool flush_to_disk(std::FILE* file);

/// Whether its file system is mounted noexec.
bool forbids_programs(const fs::path& folder);

/// Lets an empty stretch of the file take no room, where that has to be asked for.
void allow_holes(const fs::path& path);

/// Whether this process may write and map files of any size.
bool has_no_size_limits();

/// One holder at a time has a folder's lock, until its end or its process's.
class FolderLock {
  public:
    explicit FolderLock(const fs::path& folder);
    ~FolderLock();
    FolderLock(const FolderLock&) = delete;
    FolderLock& operator=(const FolderLock&) = delete;

    enum class Attempt { taken, busy, impossible };
    Attempt try_to_take();
    void wait();

    /// Whether the folder was there to be locked, and has not been removed since.
    [[nodiscard]] bool has_folder() const;

  private:
    fs::path folder_;
    intptr_t handle_ = -1;
};

}  // namespace quantgate
