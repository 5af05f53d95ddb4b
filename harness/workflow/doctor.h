#pragma once

#include "harness/workflow/inspection.h"

namespace quantgate {

/// `doctor -m FILE`.
Printed doctor_model_command(const Request& request);

}  // namespace quantgate
