#pragma once

#include "base/files.h"

namespace quantgate {

/// Where the adapter's source, the suites, the reference models and the shipped baselines lie.
fs::path resource_folder();

/// $QUANTGATE_CACHE, or quantgate's folder in the XDG cache.
fs::path cache_folder();

/// $QUANTGATE_DATA, or quantgate's XDG data folder. The scripts install builds and models there.
fs::path data_folder();

/// A folder in the cache for one run's large temporary files. Making one also removes those that
/// killed runs left behind.
class Scratch {
  public:
    Scratch();
    ~Scratch();
    Scratch(const Scratch&) = delete;
    Scratch& operator=(const Scratch&) = delete;

    [[nodiscard]] const fs::path& path() const { return folder_.path(); }

    /// Throws unless the disk has room for `bytes` more.
    void require_space(uintmax_t bytes) const;

  private:
    TemporaryFolder folder_;
    int lock_;
};

}  // namespace quantgate
