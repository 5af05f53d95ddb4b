#pragma once

// How the metadata of a quantized file differs from its reference's.

#include "model/gguf.h"

namespace quantgate {

struct MetadataDifference {
    std::string key;
    std::string text;  ///< The key, with both values.
    bool is_hyperparameter = false;
};

/// Leaves out what quantizing and splitting write.
std::vector<MetadataDifference> metadata_differences(const Gguf& reference, const Gguf& file);

/// The tokens to which the two give other types, a line each.
std::string retyped_tokens(const Gguf& reference, const Gguf& file);

}  // namespace quantgate
