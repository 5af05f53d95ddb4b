#pragma once

// Asks a build what it can do.

#include "harness/run/job.h"

namespace quantgate {

struct CapabilitiesJob {
    using Answer = Capabilities;
};

/// What --device may name on this machine.
struct DevicesJob {
    using Answer = std::vector<Device>;
};

Capabilities perform(const CapabilitiesJob& job, Workspace& space);
std::vector<Device> perform(const DevicesJob& job, Workspace& space);

}  // namespace quantgate
