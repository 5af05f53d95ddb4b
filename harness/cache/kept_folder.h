#pragma once

#include <optional>

#include "base/system.h"

namespace quantgate {

/// A cache entry that is a folder, for work that a later run can go on with. One process has it at
/// a time, and others wait. It counts toward the budget with the size that it was left with.
class KeptFolder {
  public:
    /// Others are told that this process has it for that `purpose`.
    KeptFolder(fs::path path, const std::string& purpose);

    /// Any of a series of like folders will do, so nobody waits for one.
    struct FirstFree {
        fs::path series;
    };
    explicit KeptFolder(const FirstFree& wanted);
    ~KeptFolder();
    KeptFolder(const KeptFolder&) = delete;
    KeptFolder& operator=(const KeptFolder&) = delete;

    [[nodiscard]] const fs::path& path() const { return path_; }

    /// Nothing if the folder is not one of these.
    static std::optional<uintmax_t> size_of(const fs::path& path);
    /// Unless a process has it.
    static void remove(const fs::path& path);

  private:
    bool take(bool waiting);

    fs::path path_;
    std::optional<FolderLock> lock_;
};

}  // namespace quantgate
