#pragma once

#include "base/system.h"

namespace quantgate {

/// A folder in the cache for one run's large temporary files. Making one also removes those that
/// killed runs left behind, and nothing else.
class Scratch {
  public:
    Scratch();

    [[nodiscard]] const fs::path& path() const { return folder_.path(); }

    /// Throws unless the disk has room for `bytes` more.
    void require_space(double bytes) const;

  private:
    TemporaryFolder folder_;
    FolderLock lock_;
};

}  // namespace quantgate
