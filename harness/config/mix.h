#pragma once

#include "model/gguf.h"

namespace quantgate {

/// A preset with some of its choices overruled, as llama-quantize's options do.
struct Mix {
    std::string name;
    std::string preset;
    bool pure = false;
    std::string output;  ///< Types' names; empty for the preset's choice.
    std::string embedding;
    std::vector<std::pair<std::string, std::string>> tensors;  ///< A pattern, and its type.

    [[nodiscard]] bool overrules() const {
        return pure || !output.empty() || !embedding.empty() || !tensors.empty();
    }

    /// All that it does, for the protocol.
    [[nodiscard]] std::string description() const;
    /// The patterns that match none of the model's tensors. Throws if one is malformed.
    [[nodiscard]] std::vector<std::string> unmatched(const Gguf& model) const;
};

}  // namespace quantgate
