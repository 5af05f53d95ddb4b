#pragma once

#include "harness/checks/capabilities.h"
#include "model/gguf.h"

namespace quantgate {

/// The type of every matrix, as "attn_v q6_K in 0-3 6", or "attn_v q4_K" if all layers agree.
std::vector<std::string> mix_clauses(const Gguf& file, const Capabilities& build);

}  // namespace quantgate
