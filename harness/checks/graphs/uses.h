#pragma once

// What programs do with a model of any architecture, held to what came of it before. A use that
// failed before is no fault, as many architectures do not allow it.

#include "harness/config/catalog.h"
#include "harness/record/result.h"
#include "harness/run/job.h"

namespace quantgate {

struct UsesJob {
    using Answer = Result;
    std::string architecture;
    TinyModel model;
};

Result perform(const UsesJob& job, Workspace& space);

/// Enters in the result's contents what the use says of itself, or else how it failed.
void try_use(const std::string& name, Worker& worker, Result& result,
             const std::function<std::string()>& use);

}  // namespace quantgate
