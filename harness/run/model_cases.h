// Cases that score a model on the corpus. The subject and the offer must outlive them.
#pragma once

#include "harness/run/case.h"
#include "harness/run/model_tools.h"

namespace quantgate {

/// Makes sure that the reference logits of the first `count` chunks are in the subject's folder.
void extend_reference(const Target& target, const Offer& offer, Subject& subject, int count);

/// A preset, or with kReference the model as it is.
Case preset_case(const Subject& subject, const Offer& offer, const std::string& preset);

/// The unquantized model with K and V caches of this type.
Case kv_case(const Subject& subject, const Offer& offer, const Type& type);

}  // namespace quantgate
