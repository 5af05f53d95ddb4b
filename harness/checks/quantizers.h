#pragma once

// The quantizers suite.

#include "harness/checks/families.h"
#include "quant/inputs.h"

namespace quantgate {

struct QuantizerJob {
    using Answer = Result;
    Type type;
    QuantizerInput input;
};

/// A large input, which is quantized only once.
struct BulkJob {
    using Answer = Result;
    enum class Way { none, ordinary, plain };  ///< The importance, or else the plain encoder.
    Type type;
    Way way = Way::none;
    bool spikes = false;
};

struct FormatJob {
    using Answer = Result;
    Type type;
    bool validation = false;  ///< Which bytes are accepted, and not what they decode to.
};

Result perform(const QuantizerJob& job, Workspace& space);
Result perform(const BulkJob& job, Workspace& space);
Result perform(const FormatJob& job, Workspace& space);

}  // namespace quantgate
