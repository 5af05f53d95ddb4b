#pragma once

// What a change's text suggests. It orders the cases, and keeps none from being measured.

#include "harness/checks/measurement.h"
#include "harness/source/change_text.h"

namespace quantgate {

/// The types in the names of the changed functions, or else in the changed lines.
std::vector<std::string> named_types(const ChangeText& change, const std::vector<Type>& types);

/// The cases that could run the changed files, in stages. First come those of the named types and
/// models, a suite at a time, and then the others.
std::vector<std::set<CaseId>> likeliest_first(const ChangeText& change, const Measurement& planned);

}  // namespace quantgate
