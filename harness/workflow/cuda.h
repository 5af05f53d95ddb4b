#pragma once

#include "harness/workflow/elsewhere.h"

namespace quantgate {

/// Has nvcc, if there is one, compile the changed CUDA files that no build had. Throws if only the
/// base compiles.
void compile_cuda(const Branch& branch, const SourceChange& change, Evidence& evidence);

}  // namespace quantgate
