#pragma once

// What programs do with a model, held to what came of it before.

#include "harness/config/catalog.h"
#include "harness/record/result.h"
#include "harness/run/job.h"

namespace quantgate {

/// The uses in which architectures differ.
struct UsesJob {
    using Answer = Result;
    std::string architecture;
    TinyModel model;
};

/// The rarer calls of llama.h, which an architecture stands for its kind of memory in.
struct CallsJob {
    using Answer = Result;
    std::string architecture;
    TinyModel model;
};

Result perform(const UsesJob& job, Workspace& space);
Result perform(const CallsJob& job, Workspace& space);

/// For both: nothing is rounded to half precision.
inline const Settings kExact{.context = 128,
                             .threads = 1,
                             .batch = 64,
                             .key_type = kF32,
                             .value_type = kF32,
                             .keeps_weights = true};

}  // namespace quantgate
