#pragma once

#include "harness/checks/input_file.h"
#include "harness/run/job.h"

namespace quantgate {

/// Has the build make an imatrix, which is answered in the legacy format.
struct CalibrationJob {
    using Answer = std::string;
    InputFile model;
    std::string text;
    int context = 0;
};

std::string perform(const CalibrationJob& job, Workspace& space);

/// The project's own, from which an imatrix is made.
std::string calibration_text();

}  // namespace quantgate
