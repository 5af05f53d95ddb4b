#pragma once

// Replaces a run's files inside their folder, which may be a mount point. The new files are first
// written whole to a journal there, which stands for the folder until they are all in place.

#include "base/system.h"
#include "harness/record/result.h"

namespace quantgate {

/// The folder, or the journal that a killed writer left in it.
fs::path where_the_run_is(const fs::path& folder);

/// Whether it holds nothing but what a killed writer left, or a file system's lost+found.
bool is_vacant(const fs::path& folder);

/// Has the folder to itself, and first finishes or undoes what a killed writer began.
class RunFolder {
  public:
    /// Throws if it cannot be made or written.
    explicit RunFolder(const fs::path& folder);
    /// Removes the folder if it was made here, and nothing was written.
    ~RunFolder();
    RunFolder(const RunFolder&) = delete;
    RunFolder& operator=(const RunFolder&) = delete;

    [[nodiscard]] const fs::path& path() const { return path_; }

    /// `files` and `stale` go by their relative paths. A file that would not change is not touched.
    void replace(const Fields& files, const std::vector<std::string>& stale) const;

  private:
    void apply_journal() const;

    fs::path path_;
    bool made_ = false;
    std::optional<FolderLock> lock_;
};

}  // namespace quantgate
