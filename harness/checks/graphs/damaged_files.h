#pragma once

#include "harness/checks/trials.h"
#include "model/gguf_writer.h"

namespace quantgate {

/// The build must go on refusing those that it refuses, and live.
void try_damaged_files(const std::map<std::string, GgufValue>& metadata,
                       const std::vector<GgufTensor>& sound, const fs::path& folder, Worker& worker,
                       Trials& trials);

}  // namespace quantgate
