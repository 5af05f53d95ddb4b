#pragma once

#include "harness/run/case.h"
#include "harness/run/model_setup.h"
#include "harness/run/offer.h"

namespace quantgate {

/// The `type` of the case that scores the unquantized model, and the last part of its id.
inline const std::string kReference = "reference";

/// Chunks [first, last).
struct ChunkRange {
    int first = 0;
    int last = 0;
};

/// Makes sure that the reference logits of the first `count` chunks are in the subject's folder.
void extend_reference(const Target& target, Subject& subject, int count);

/// Quantizes the subject with a preset, or with kReference leaves it as it is, and scores the
/// range. The subject and the offer must outlive the case.
Case preset_case(const Subject& subject, const Offer& offer, const std::string& preset,
                 ChunkRange range);

}  // namespace quantgate
