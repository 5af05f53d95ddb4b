#pragma once

// Other ways to come by the same weights, each held to the plain one.

#include "harness/checks/sessions/served_model.h"
#include "harness/record/result.h"

namespace quantgate {

struct LoadingJob {
    using Answer = Result;
    Serving serving;
};

/// A LoRA adapter, against a model that has it merged in.
struct AdapterJob {
    using Answer = Result;
    Serving serving;
    std::vector<std::string> adapted;  ///< Tensors, by their names within a layer.
};

/// Writes an adapter of all the model's matrices.
void write_whole_adapter(const fs::path& path, const Gguf& model);

Result perform(const LoadingJob& job, Workspace& space);
Result perform(const AdapterJob& job, Workspace& space);

}  // namespace quantgate
