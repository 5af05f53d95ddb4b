#pragma once

#include "harness/run/job.h"

namespace quantgate {

/// Performs any of AllJobs.
std::string perform_job(const std::string& name, std::string_view bytes, Workspace& space);

}  // namespace quantgate
