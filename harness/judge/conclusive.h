#pragma once

#include "harness/judge/evidence.h"

namespace quantgate {

/// Says what a pass could rest on, and adds the gaps that only the cases together show.
void add_grounds(const Run* before, const Run& after, const DiffOptions& options,
                 Evidence& evidence);

/// One such gap: imported figures that may be of two models.
std::string unknown_model(const Evidence& evidence, const Run& before, const Run& after);

/// One for stored runs alone: `after` has no verdict, and may have failed on chunks that cannot be
/// paired here.
std::string lost_verdict(const Evidence& evidence, const Run& after);

}  // namespace quantgate
