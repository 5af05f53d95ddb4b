#pragma once

#include "harness/run/model_cases.h"

namespace quantgate {

/// Every case of a subject. Refuses names in the suite that the build does not know.
std::vector<Case> plan_model(const Subject& subject, const Rig& rig);

}  // namespace quantgate
