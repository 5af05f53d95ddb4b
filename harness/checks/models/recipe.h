#pragma once

// Asking the build for a mix, and holding the file that it writes to what was asked.

#include "harness/config/mix.h"
#include "harness/record/file_mix.h"
#include "harness/run/capabilities.h"
#include "harness/worker/protocol.h"

namespace quantgate {

/// As yet without files, threads or an imatrix.
protocol::QuantizeModel request_for(const Mix& recipe, const Capabilities& build);

/// Refuses truncated files, and types that the build lacks.
void check_tensors(const Gguf& file, const Capabilities& build);

/// A file that the build has just written, and said that it had, is the build's fault if it cannot
/// be read, or is unlike its source where one is given. Throws BuildFailure.
void require_sound(const fs::path& path, const Gguf* source, const Capabilities& build);

/// Throws BuildFailure if a tensor that could have the type that the recipe names has another.
void require_obeyed(const Mix& recipe, const Gguf& source, const std::vector<TensorInfo>& tensors,
                    const Capabilities& build);

/// The type of every matrix, and of any vector that is not F32.
TypeMix mix_of(const std::vector<TensorInfo>& tensors, const Capabilities& build);

}  // namespace quantgate
