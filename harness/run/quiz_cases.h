// HellaSwag and Winogrande, scored as llama-perplexity scores them.

#pragma once

#include "harness/run/case.h"
#include "harness/run/model_tools.h"

namespace quantgate {

/// The subject and the offer must outlive the case.
Case quiz_case(const Subject& subject, const Offer& offer, const std::string& preset,
               const std::string& quiz);

/// Gives each such result of the run its flips against the reference's answers.
void count_flips(Run& run);

}  // namespace quantgate
