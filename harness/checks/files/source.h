#pragma once

#include "harness/checks/files/weightless.h"
#include "harness/worker/worker.h"
#include "model/imatrix.h"

namespace quantgate {

/// Writes the weightless model into the folder, with matrices of the type, and returns its first
/// part.
fs::path write_source(const WeightlessModel& weightless, const Type& type, int parts,
                      Worker& worker, const fs::path& folder);

/// Every tensor and every expert has its own importances, but for the token embeddings.
Imatrix imatrix_for(const WeightlessModel& weightless);

}  // namespace quantgate
