#pragma once

#include "harness/judge/diff.h"

namespace quantgate {

/// Why cases of which none failed are still no pass; empty if they are one.
std::string why_inconclusive(const Diff& diff, const Run* before, const Run& after);

/// One such reason: imported figures that may be of two models.
std::string unknown_model(const Diff& diff, const Run& before, const Run& after);

/// One for stored runs alone: `after` has no verdict, and may have failed on chunks that cannot be
/// paired here.
std::string lost_verdict(const Diff& diff, const Run& after);

}  // namespace quantgate
