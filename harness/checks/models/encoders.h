#pragma once

// Embedding and reranking models.

#include "harness/checks/models/likeness.h"

namespace quantgate {

/// The first lines of a text that are long enough to be passages, each once.
std::vector<std::string> passages_of(std::string_view text, size_t most);

/// Fewer passages have no neighbours to speak of. So many count as a chunk.
constexpr size_t kLeastPassages = 16;

struct EncoderJob {
    using Answer = Result;
    Pairing pair;
    std::string preset;
    InputFile passages;  ///< Encoded.
};

Result perform(const EncoderJob& job, Workspace& space);

}  // namespace quantgate
