#pragma once

#include "harness/judge/evidence.h"

namespace quantgate {

/// A blocking gap, with what would decide it, for each undecided case that may hide a large loss.
std::vector<Unchecked> losses_not_ruled_out(const std::vector<JudgedCase>& cases);

}  // namespace quantgate
