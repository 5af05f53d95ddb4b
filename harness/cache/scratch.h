#pragma once

#include "base/files.h"

namespace quantgate {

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
