#pragma once

// Which suites a change calls for, beyond the quick one's cases or short of them.

#include "harness/workflow/comparison.h"

namespace quantgate {

/// Those whose cases use no library that differs between the sides or is made from a changed file.
std::set<Family> out_of_reach(const ChangeText& change, const Sides& sides);

/// The parts of the nightly suites that go deeper into what the quick comparison reached.
std::vector<MeasureOptions> nightly_parts(const Evidence& quick, const std::set<CaseId>& reached,
                                          const MeasureOptions& options, const Sides& sides);

}  // namespace quantgate
