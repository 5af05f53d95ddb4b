#pragma once

#include "harness/build/folders.h"
#include "harness/run/offer.h"
#include "harness/run/options.h"

namespace quantgate {

/// A build, made ready to be measured.
class Rig {
  public:
    Rig(const Build& build, const Options& options);
    ~Rig();
    Rig(const Rig&) = delete;
    Rig& operator=(const Rig&) = delete;

    Scratch scratch;
    /// The user's, or with --no-cache one that ends with the run.
    Cache cache;
    Target target;
    Offer offer;
    std::vector<std::string> warnings;
};

}  // namespace quantgate
