#pragma once

// Measures a running server against the reference.

#include "harness/config/suite.h"
#include "harness/record/run.h"
#include "harness/run/tested_build.h"

namespace quantgate {

struct ServedRun {
    Run run;
    std::string trouble;  ///< Why it cannot be judged. It then has only what was scored until then.
};

/// The suite is that of `eval`, and its first upload is the reference itself. The others are scored
/// on the server's tokens.
ServedRun measure_server(const TestedBuild& build, const Suite& suite, const ServerOptions& options,
                         const SelectionOptions& selection);

}  // namespace quantgate
