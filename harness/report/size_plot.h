// The plot of mean KLD against size.

#pragma once

#include "harness/judge/verdict.h"

namespace quantgate {

/// One model's plot, for a page. It is empty if no quantized file has a size and a KLD.
std::string size_plot(const Diff& diff, const CaseId& scope);

}  // namespace quantgate
