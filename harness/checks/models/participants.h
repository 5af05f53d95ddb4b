#pragma once

#include "harness/binaries/build.h"
#include "harness/config/suite.h"
#include "harness/record/run.h"

namespace quantgate {

/// Those of a suite's models that take part. `predated` gets the scopes of those that the build is
/// too old for.
std::vector<ModelSpec> participating_models(const std::vector<ModelSpec>& models,
                                            const SelectionOptions& selection, const Build& build,
                                            const Run* baseline, std::vector<CaseId>& predated);

}  // namespace quantgate
