// Cases that need no baseline: one model must give one answer, however it is run. The subject and
// the offer must outlive them.
#pragma once

#include "harness/run/case.h"
#include "harness/run/model_tools.h"

namespace quantgate {

/// The same tokens through each of the build's execution paths.
Case paths_case(const Subject& subject, const Offer& offer, const std::string& preset);

/// Greedy generation from English, Chinese and emoji prompts.
Case generation_case(const Subject& subject, const Offer& offer, const std::string& preset);

/// Text to tokens and back.
Case tokenizer_case(const Subject& subject);

}  // namespace quantgate
