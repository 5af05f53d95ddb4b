#pragma once

#include "base/files.h"

namespace quantgate {

/// Where the adapter's source, the suites, the reference models and the shipped baselines lie.
fs::path resource_folder();

/// Where the program's own shared libraries lie.
fs::path module_folder();

/// $QUANTGATE_CACHE, or quantgate's folder in the XDG cache.
fs::path cache_folder();

/// $QUANTGATE_DATA, or quantgate's XDG data folder. The scripts install builds and models there.
fs::path data_folder();

/// Whether the file is one of the embedded models' own.
bool is_shipped(const fs::path& path);

/// Whether the path lies in the data folder, and no script has put it there yet.
bool is_missing_data(const fs::path& path);

/// A folder in the cache for one run's large temporary files. Making one also removes those that
/// killed runs left behind, and nothing else.
class Scratch {
  public:
    Scratch();
    ~Scratch();
    Scratch(const Scratch&) = delete;
    Scratch& operator=(const Scratch&) = delete;

    [[nodiscard]] const fs::path& path() const { return folder_.path(); }

    /// Throws unless the disk has room for `bytes` more.
    void require_space(double bytes) const;

  private:
    TemporaryFolder folder_;
    int lock_;
};

}  // namespace quantgate
