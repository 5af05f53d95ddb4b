#pragma once

#include "harness/checks/files/skeletons.h"
#include "harness/worker/worker.h"
#include "model/imatrix.h"

namespace quantgate {

/// Writes the skeleton into the folder, with matrices of the type, and returns its first part.
fs::path write_source(const Skeleton& skeleton, const Type& type, int parts, Worker& worker,
                      const fs::path& folder);

/// Every tensor and every expert has its own importances, but for the token embeddings.
Imatrix imatrix_for(const Skeleton& skeleton);

/// As llama.cpp names the parts of a split file, counting from 0.
std::string part_name(const fs::path& prefix, int part, int parts);

}  // namespace quantgate
