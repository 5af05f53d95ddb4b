#pragma once

#include "harness/record/run.h"

namespace quantgate {

/// The fields in which two protocols differ, each with both values.
std::vector<std::string> differences(const Fields& before, const Fields& after);

/// Whether the same model cut the same text into other tokens.
bool tokenization_changed(const Fields& before, const Fields& after);

/// Throws unless the runs can be compared. A changed tokenization is a finding, and passes here.
void require_comparable(const Run& before, const Run& after);

}  // namespace quantgate
