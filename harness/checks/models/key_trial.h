#pragma once

#include "harness/checks/models/projectors.h"

namespace quantgate {

/// Runs a file with its own values of some keys, and with the reference's. The answer has the keys
/// that change its results.
struct KeyTrialJob {
    using Answer = std::vector<std::string>;
    InputFile file;
    InputFile reference;
    std::vector<std::string> keys;
    int device_layers = 0;
    std::optional<Vision> vision;
};

KeyTrialJob::Answer perform(const KeyTrialJob& job, Workspace& space);

}  // namespace quantgate
