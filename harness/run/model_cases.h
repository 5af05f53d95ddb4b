// Cases that score a model on the corpus. The subject and the rig must outlive them.

#pragma once

#include "harness/run/case.h"
#include "harness/run/model_tools.h"
#include "harness/run/rig.h"

namespace quantgate {

/// A preset, a custom mix, an upload, or with kReference the model as it is.
Case preset_case(const Subject& subject, const Rig& rig, const std::string& name);

/// The unquantized model with K and V caches of this type.
Case kv_case(const Subject& subject, const Rig& rig, const Type& type);

}  // namespace quantgate
